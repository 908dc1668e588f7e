/* Pictures that have masks or boxes. layout.c finds the files and pairs them, voc.c, yolo.c and coco.c read
 * boxes, and masks.c and boxes.c make the datasets. */
#ifndef HK_ANNOTATED_H
#define HK_ANNOTATED_H

#include "io/data/reader.h"
#include "io/names.h"
#include "layers/detection.h"

#define HK_NO_SPLIT (-1)

typedef enum hk_label_format { HK_MASKS, HK_VOC, HK_YOLO, HK_COCO } hk_label_format;

typedef struct hk_example {
    const char *picture;
    const char *label; /* its mask, or the file that its boxes are in; NULL if it has none */
    int split;         /* a husk_data_split, or HK_NO_SPLIT if it is left out */
    int width, height; /* as the label has them; 0 if it does not say */
} hk_example;

typedef struct hk_labelled_box {
    int example, class_index;
    bool is_crowd;
    double sides[HK_BOX_SIDES]; /* as shares of the picture's width and height */
    int line;                   /* in the label's file; 0 if that has no lines to speak of */
} hk_labelled_box;

typedef struct hk_file_list {
    const char **paths;
    int count, capacity;
} hk_file_list;

/* A zeroed struct can be freed. */
typedef struct hk_annotated {
    hk_pool pool;
    const char *root;
    hk_label_format format;
    hk_example *examples; /* in the order of their paths */
    int count, capacity;
    hk_file_list coco_files, name_files;

    hk_labelled_box *boxes;
    int box_count, box_capacity;
    hk_names classes;
    bool has_class_numbers; /* the classes have no names but their numbers */
    int empty_boxes;        /* that were left out */
    const char *first_empty;
} hk_annotated;

/* --- layout.c ---------------------------------------------------------------------------------------- */

/* The folder, or one that it wraps, whose top or whose splits show pictures with labels; otherwise NULL. */
const char *hk_annotated_root(const char *path, hk_pool *pool);
/* Lists the pictures with their labels' files and splits. `task` may be HUSK_TASK_DEFAULT. */
husk_status hk_annotated_find(hk_annotated *data, const char *path, husk_task task);
void hk_annotated_free(hk_annotated *data);
/* The split that a path below the root names, such as "val2017/" or "instances_train.json"; or HK_NO_SPLIT.
 */
int hk_split_in_path(const char *path);
/* Walks a text's lines. It cuts the next one out of `*rest`, without the blanks around it; NULL at the end.
 */
char *hk_next_line(char **rest);
/* A small text file as UTF-8, in `pool`. */
char *hk_read_text(const char *path, hk_pool *pool);

/* --- The formats of boxes ---------------------------------------------------------------------------- */

husk_status hk_read_voc(hk_annotated *data);
husk_status hk_read_yolo(hk_annotated *data);
husk_status hk_read_coco(hk_annotated *data);

/* The index of the class of that name, which is added if it is new. */
husk_status hk_annotated_class(hk_annotated *data, const char *name, int *index);
/* Clips the box to its picture. An empty one is counted and left out. */
husk_status hk_annotated_add_box(hk_annotated *data, hk_labelled_box box);
/* The same for a box in pixels. It takes the picture's size from its file if the label has none. */
husk_status hk_annotated_add_pixel_box(hk_annotated *data, hk_labelled_box box);

/* --- The datasets of one split. They take what they keep from `data`. ---------------------------------- */

husk_dataset *hk_open_masks(const hk_annotated *data, husk_data_split split, const husk_dataset_opts *opts);
husk_dataset *hk_open_boxes(hk_annotated *data, husk_data_split split, const husk_dataset_opts *opts);

/* The picture options, completed from the model's input. Without channels there, they are those of some
 * training pictures, whose median size goes to `typical`: width, then height. */
husk_status hk_annotated_fit(const hk_annotated *data, const husk_dataset_opts *opts, husk_preprocess *fit,
                             int typical[2]);

#endif
