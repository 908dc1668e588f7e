/* Pictures with boxes, in the three formats. Each test has a picture with a cat and with a dog that crosses
 * the edge, and one without objects. */
#include "io/data/dataset.h"
#include "test/support/data_files.h"

#include <string.h>

static void put_pictures(const char *folder) {
    char path[64];
    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof path, "%s/%c.png", folder, 'a' + i);
        put_plain_png(path, 32, 16, (uint32_t)i);
    }
}

static void assert_pets(const char *path, husk_data_split split, float is_crowd) {
    husk_dataset *data = must_open(path, OPTS(.split = split, .val_split = -1, .height = 8, .width = 8));
    assert_true(data->info.task == HUSK_TASK_DETECT && data->info.count == 2 && data->info.class_count == 2);
    assert_string_equal(data->class_names[0], "cat");
    assert_string_equal(data->class_names[1], "dog");
    const float want[2][2][6] = {{{6, 0, 8, 4, 1, is_crowd}, {1, 2, 3, 6, 0, 0}}};
    assert_int_equal(data->target_bytes, sizeof want[0]);
    assert_close(data->targets, want, 24, 1e-6);
    husk_dataset_free(data);
}

#define OBJECT(name, left, top, right, bottom)                                                               \
    "<object><name>" name "</name><bndbox><xmin>" #left "</xmin><ymin>" #top "</ymin><xmax>" #right          \
    "</xmax><ymax>" #bottom "</ymax></bndbox></object>\n"

static void pascal_voc_is_read(void **state) {
    (void)state;
#ifndef HUSK_HAVE_XML
    skip();
#endif
    put_pictures("d/JPEGImages");
    put_plain_png("d/JPEGImages/c.png", 32, 16, 2);
    put_text("d/Annotations/a.xml",
             "<annotation>\n" OBJECT(" dog\n", 24, -2, 40, 8.0) OBJECT("cat", 4, 4, 12, 12)
                 OBJECT("cat", 5, 5, 5, 5) "<size><width>0</width></size></annotation>");
    put_text("d/Annotations/b.xml", "<annotation/>");
    put_text("d/Annotations/c.xml", "<annotation>" OBJECT("DOG", 1, 1, 2, 2) "</annotation>");
    put_text("d/ImageSets/Main/train.txt", "c\n");
    put_text("d/ImageSets/Main/test.txt", "\xef\xbb\xbf"
                                          "a\r\n\r\nb.png \r\n");
    assert_pets("d", HUSK_TEST, 0);

    static const char *const faults[][2] = {
        {"<annotation>\n\n" OBJECT("cat", 1, x, 2, 2) "</annotation>", "c.xml:3: <ymin> holds \"x\""},
        {"<annotation>\n" OBJECT("cat", 3, 1, 2, 2) "</annotation>", "c.xml:2: the box has a negative width"},
        {"<annotation><object><name>a</name>\n</object></annotation>", "c.xml:2: the object has no <xmin>"},
        {"", "c.xml: is empty"},
        {"<annotation>\n<object>", "c.xml:2: is not valid XML"},
        {"<annotation><size><width>16</width><height>32</height></size></annotation>",
         "labels one of 16 x 32"}};
    for (int i = 0; i < HK_COUNT(faults); i++) {
        put_text("d/Annotations/c.xml", faults[i][0]);
        assert_not_opened("d", NULL, HUSK_ERR_FORMAT, faults[i][1]);
    }
    put_text("d/ImageSets/Main/train.txt", "c\na\n");
    assert_not_opened("d", NULL, HUSK_ERR_FORMAT, "test.txt:1: a is in the list of another split too");
}

static void yolo_is_read(void **state) {
    (void)state;
    put_pictures("d/images/train");
    put_text("d/classes.txt", "cat\r\ndog\r\n");
    static const char *const spellings[] = {"1 1 0.25 0.5 0.5\n0 0.25 0.5 0.25 0.5",
                                            "\n1\t1\t0,25\t0,5\t0,5 \r\n0.0, .25, .5, .25, .5\r\n",
                                            "1 .75 0 1 0 1 .5\n0 .125 .25 .375 .75 .2 .3\n"};
    for (int i = 0; i < HK_COUNT(spellings); i++) {
        put_text("d/labels/train/a.txt", spellings[i]);
        assert_pets("d", HUSK_TRAIN, 0);
    }
    assert_contains(notices(), "count as showing no object");
#ifdef HUSK_HAVE_YAML
    remove("d/classes.txt");
    put_text("d/data.yaml", "nc: 2\nnames: ['cat', dog]\n");
    assert_pets("d", HUSK_TRAIN, 0);
    put_text("d/data.yaml", "names:\n  1: dog # barks\n  0: cat\n");
    assert_pets("d", HUSK_TRAIN, 0);
#endif
    static const char *const faults[][2] = {{"\n2 .5 .5 .1 .1", "b.txt:2: the class 2 is none of 0 to 1"},
                                            {"0 16 8 4 4", "b.txt:1: 16 is not a share of the picture"},
                                            {"0 .5 .5 .1", "b.txt:1: has 4 numbers"},
                                            {"cat .5 .5 .1 .1", "b.txt:1: \"cat\" is not a number"}};
    for (int i = 0; i < HK_COUNT(faults); i++) {
        put_text("d/labels/train/b.txt", faults[i][0]);
        assert_not_opened("d", NULL, HUSK_ERR_FORMAT, faults[i][1]);
    }
}

static void put_coco(const char *path, const char *annotations) {
    char text[1024];
    snprintf(
        text, sizeof text,
        "{\"images\":[{\"id\":7,\"file_name\":\"a.png\",\"width\":64,\"height\":\"32\"},{\"id\":\"x\",\"file_"
        "name\":\"b.png\"}],\n"
        "\"categories\":[{\"id\":3,\"name\":\"cat\"},{\"id\":90,\"name\":\"dog\"}],\"annotations\":[%s]}",
        annotations);
    put_text(path, text);
}

/* The labels are of pictures twice the size. */
static void coco_is_read(void **state) {
    (void)state;
    const char *pets = "{\"image_id\":7,\"category_id\":90,\"bbox\":[48,0,32,16],\"iscrowd\":1},{\"image_"
                       "id\":7,\"category_id\":3,\"bbox\":[8,\"8.0\",16.0,16]}";
    put_pictures("d/train2017");
    put_pictures("d/val2017");
    put_coco("d/annotations/instances_train2017.json", "");
    put_coco("d/annotations/instances_val2017.json", pets);
    assert_pets("d", HUSK_TEST, 1);
    put_pictures("e/train");
    put_coco("e/train/_annotations.coco.json", pets);
    assert_pets("e", HUSK_TRAIN, 1);

    static const char *const faults[][2] = {
        {"{\"image_id\":8}", "coco.json: annotations[0]: its image_id, 8, is not listed"},
        {"{\"image_id\":7,\"category_id\":3,\"bbox\":[1,2]}", "bbox is not four numbers"},
        {"{", "coco.json:2: is not valid JSON"}};
    for (int i = 0; i < HK_COUNT(faults); i++) {
        put_coco("e/train/_annotations.coco.json", faults[i][0]);
        assert_not_opened("e", NULL, HUSK_ERR_FORMAT, faults[i][1]);
    }
    put_text("e/train/_annotations.coco.json", "");
    assert_not_opened("e", NULL, HUSK_ERR_FORMAT, "coco.json:1: is not valid JSON");
}

static void labels_follow_a_model(void **state) {
    (void)state;
    put_pictures("d");
    put_text("d/classes.txt", "cat\ndog\n");
    put_text("d/a.txt", "1 .5 .5 .5 .5");
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    assert_ok(husk_set_class_names(model, 3, (const char *[]){"bird", "fish", "Dog"}));
    husk_dataset *data = must_open("d", OPTS(.val_split = -1, .model = model));
    assert_close(data->targets, ((float[]){8, 4, 24, 12, 2, 0}), 6, 0);
    husk_dataset_free(data);
    put_text("d/b.txt", "0 .5 .5 .5 .5");
    assert_not_opened("d", OPTS(.model = model), HUSK_ERR_ARGUMENT,
                      "d/b.txt:1: the class \"cat\" is not among the 3");
    husk_graph_free(model);
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(pascal_voc_is_read),
        scratch_test(yolo_is_read),
        scratch_test(coco_is_read),
        scratch_test(labels_follow_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
