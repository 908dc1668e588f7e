/* A folder for each class, with its pictures or sounds in it or below it. Classes are numbered in the order
 * of their names' bytes, as torchvision numbers them. */
#include "io/data/reader.h"
#include "io/image/fit.h"
#include "io/input.h"

#include <stdlib.h>

#define MAX_DEPTH 8
#define MAX_OWN_SIDE 256
#define DEFAULT_SIDE 64
#define MAX_PROBES 256
#define MAX_PROBED_PIXELS ((int64_t)1 << 26)

typedef struct picture {
    const char *path;
    int32_t label;
} picture;

typedef struct pending_folder {
    const char *path;
    int parent;
    hk_file_facts facts;
} pending_folder;

typedef struct scan {
    hk_pool *pool; /* for the paths */
    picture *pictures;
    int count, capacity;
    pending_folder *folders; /* of the class being scanned */
    int folder_count, folder_capacity;
    const char **classes;
    int class_count;
    int64_t foreign_count; /* pictures in formats that cannot be read */
    const char *first_foreign;
    bool takes_sounds;
    int passed_sounds; /* while it takes pictures */
} scan;

static bool is_picture(const hk_entry *entry) {
    if (hk_is_picture_name(entry->name)) return true;
    uint8_t head[HK_PICTURE_HEAD_BYTES];
    size_t size = sizeof head;
    return !hk_ends_with_ignoring_case(entry->name, ".gz") &&
           hk_input_peek(entry->path, head, &size) == HUSK_OK && hk_is_picture_head(head, size);
}

/* A link back to a folder above is not followed. */
static husk_status add_folder(scan *found, const char *path, int parent) {
    hk_file_facts facts;
    if (!hk_facts_of(path, &facts)) return hk_fail_errno(path, "list");
    int depth = 0;
    for (int above = parent; above >= 0; above = found->folders[above].parent, depth++) {
        if (hk_are_one_file(&found->folders[above].facts, &facts)) return HUSK_OK;
    }
    if (depth > MAX_DEPTH)
        return hk_fail(HUSK_ERR_FORMAT, "%s: lies more than %d folders below its class", path, MAX_DEPTH);
    const char *copy = hk_pool_strdup(found->pool, path);
    if (!copy || !hk_reserve(&found->folders, &found->folder_capacity, found->folder_count + 1LL,
                             sizeof(pending_folder)))
        return HUSK_ERR_MEMORY;
    found->folders[found->folder_count++] = (pending_folder){copy, parent, facts};
    return HUSK_OK;
}

static husk_status add_entry(scan *found, const hk_entry *entry, int parent) {
    if (entry->is_folder) return add_folder(found, entry->path, parent);
    bool is_sound = hk_is_sound_name(entry->name);
    found->passed_sounds += is_sound && !found->takes_sounds;
    if (found->takes_sounds ? is_sound : !is_sound && is_picture(entry)) {
        const char *path = hk_pool_strdup(found->pool, entry->path);
        if (!path || !hk_reserve(&found->pictures, &found->capacity, found->count + 1LL, sizeof(picture)))
            return HUSK_ERR_MEMORY;
        found->pictures[found->count++] = (picture){path, found->class_count};
    } else if (hk_is_unreadable_name(entry->name) && found->foreign_count++ == 0) {
        found->first_foreign = hk_pool_strdup(found->pool, entry->path);
        if (!found->first_foreign) return HUSK_ERR_MEMORY;
    }
    return HUSK_OK;
}

static husk_status scan_class(scan *found, const hk_entry *folder) {
    int before = found->count;
    found->folder_count = 0;
    husk_status status = add_folder(found, folder->path, -1);
    for (int next = 0; next < found->folder_count && status == HUSK_OK; next++) {
        hk_listing listing;
        status = hk_list_folder(&listing, found->folders[next].path);
        for (int i = 0; i < listing.count && status == HUSK_OK; i++)
            status = add_entry(found, &listing.entries[i], next);
        hk_listing_free(&listing);
    }
    if (found->count > before) found->classes[found->class_count++] = folder->name;
    return status;
}

static const char *kind_of(const scan *found) {
    return found->takes_sounds ? "sounds" : "pictures";
}

static void notice_omissions(const scan *found, const hk_read_request *request) {
    for (int i = 0, label = 0; i < request->count; i++) {
        if (label < found->class_count && found->classes[label] == request->entries[i].name)
            label++;
        else
            hk_notice("%s: is not a class, as it holds no %s", request->entries[i].path, kind_of(found));
    }
    if (found->passed_sounds > 0) hk_notice("left out %d sounds among the pictures", found->passed_sounds);
    if (found->foreign_count > 0)
        hk_notice("left out %lld files in formats that cannot be read, such as %s",
                  (long long)found->foreign_count, found->first_foreign);
}

/* The size and channels of the pictures themselves, judged by some from all over the list. */
static husk_status probe_pictures(const scan *found, bool needs_size, husk_preprocess *own) {
    int64_t pixels = 0, probes = hk_min(found->count, MAX_PROBES);
    bool uniform = needs_size;
    for (int64_t i = 0; i < probes && pixels < MAX_PROBED_PIXELS && (uniform || own->channels != 3); i++) {
        const int64_t scatter = 1000003; /* a prime, so the order visits each place once */
        husk_image *image =
            husk_image_load(found->pictures[i * scatter % probes * found->count / probes].path);
        if (!image && (husk_last_status() == HUSK_ERR_MEMORY || husk_last_status() == HUSK_ERR_UNSUPPORTED))
            return hk_failure();
        if (!image) continue;
        if (own->channels == 0) *own = (husk_preprocess){.height = image->height, .width = image->width};
        uniform = uniform && image->height == own->height && image->width == own->width &&
                  hk_max(own->height, own->width) <= MAX_OWN_SIDE;
        own->channels = (int)hk_max(own->channels, image->format == HUSK_PIXELS_GREY ? 1 : 3);
        pixels += (int64_t)image->height * image->width;
        husk_image_free(image);
    }
    if (!uniform || own->channels == 0) own->height = own->width = DEFAULT_SIDE;
    if (own->channels == 0) own->channels = 3;
    return HUSK_OK;
}

static void complete_size(husk_preprocess *fitted, const husk_preprocess *from) {
    if (fitted->channels == 0) fitted->channels = from->channels;
    if (fitted->height == 0) fitted->height = from->height;
    if (fitted->width == 0) fitted->width = from->width;
}

static husk_status choose_size(const scan *found, const husk_dataset_opts *opts, husk_preprocess *fitted) {
    *fitted = hk_dataset_wanted_fit(opts);
    husk_preprocess model = {0}, own = {0};
    if (opts->model) HK_TRY(husk_get_preprocess(opts->model, &model));
    complete_size(fitted, &model);
    bool needs_size = fitted->height == 0 || fitted->width == 0;
    if (needs_size || fitted->channels == 0) HK_TRY(probe_pictures(found, needs_size, &own));
    complete_size(fitted, &own);
    return HUSK_OK;
}

static husk_status describe_pictures(husk_dataset *dataset, const scan *found,
                                     const husk_dataset_opts *opts) {
    if (opts->sample_rate != 0 || opts->duration != 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "pictures have no sample rate and no duration");
    husk_preprocess *fitted = &dataset->fitted;
    HK_TRY(choose_size(found, opts, fitted));
    return hk_dataset_set_samples(dataset, found->count,
                                  HUSK_SHAPE(fitted->channels, fitted->height, fitted->width), HUSK_U8);
}

static husk_status describe(husk_dataset *dataset, scan *found, const hk_read_request *request) {
    found->classes = hk_pool_alloc(found->pool, (size_t)request->count, sizeof *found->classes);
    if (!found->classes) return HUSK_ERR_MEMORY;
    for (int i = 0; i < request->count; i++) HK_TRY(scan_class(found, &request->entries[i]));
    if (found->passed_sounds > found->count && request->schema->sample_kind != HK_SAMPLES_BYTES) {
        found->takes_sounds = true;
        found->count = found->class_count = found->passed_sounds = 0;
        found->foreign_count = 0;
        for (int i = 0; i < request->count; i++) HK_TRY(scan_class(found, &request->entries[i]));
    }
    if (found->count == 0)
        return hk_fail(HUSK_ERR_FORMAT, "%s: holds no data files, and its subfolders no %s",
                       request->folder->path, kind_of(found));
    notice_omissions(found, request);

    int32_t *labels = dataset->targets = hk_alloc((size_t)found->count, sizeof *labels);
    dataset->sample_names = hk_pool_alloc(&dataset->pool, (size_t)found->count, sizeof(char *));
    if (!labels || !dataset->sample_names) return HUSK_ERR_MEMORY;
    for (int i = 0; i < found->count; i++) {
        labels[i] = found->pictures[i].label;
        dataset->sample_names[i] = found->pictures[i].path;
    }
    HK_TRY(found->takes_sounds ? hk_describe_sounds(dataset, found->count, request->opts, request->schema)
                               : describe_pictures(dataset, found, request->opts));
    return hk_dataset_set_classes(dataset, found->class_count, found->classes);
}

static husk_status read_pictures(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                 void *targets) {
    (void)targets;
    for (int64_t i = 0; i < count; i++) {
        husk_image *image = husk_image_load(dataset->sample_names[first + i]);
        if (!image) return hk_failure();
        hk_pixels pixels;
        husk_status status = hk_pixels_of(image, &pixels);
        if (status == HUSK_OK)
            status = hk_fit_pixels(&pixels, &dataset->fitted, hk_row(samples, i, dataset->sample_bytes));
        husk_image_free(image);
        HK_TRY(status);
    }
    return HUSK_OK;
}

static husk_status open_folders(husk_dataset *dataset, const hk_read_request *request) {
    *dataset->source = (hk_source){.read = read_pictures, .decodes = true};
    scan found = {.pool = &dataset->pool, .takes_sounds = request->schema->sample_rate > 0};
    husk_status status = describe(dataset, &found, request);
    free(found.pictures);
    free(found.folders);
    return status;
}

static bool claims_folder(const hk_entry *entry) {
    return entry->is_folder;
}

const hk_reader hk_folders_reader = {claims_folder, sizeof(hk_source), open_folders};

/* --- Samples without classes ------------------------------------------------------------------------- */

husk_status hk_find_samples(const char *folder, const husk_graph *model, hk_pool *pool, const char ***paths,
                            int *count, int *capacity) {
    const char *name;
    scan found = {.pool = pool, .classes = &name, .takes_sounds = hk_info_of(model)->sample_rate > 0};
    husk_status status = scan_class(&found, &(hk_entry){folder, folder, true});
    if (status == HUSK_OK && found.count == 0)
        status = hk_fail(HUSK_ERR_FORMAT, "%s: holds no %s", folder, kind_of(&found));
    if (status == HUSK_OK && !hk_reserve(paths, capacity, (int64_t)*count + found.count, sizeof **paths))
        status = HUSK_ERR_MEMORY;
    for (int i = 0; status == HUSK_OK && i < found.count; i++) (*paths)[(*count)++] = found.pictures[i].path;
    notice_omissions(&found, &(hk_read_request){0});
    free(found.pictures);
    free(found.folders);
    return status;
}

husk_dataset *hk_dataset_of_files(const char **paths, int count, const husk_graph *model) {
    husk_dataset *dataset = hk_dataset_new(sizeof(hk_source));
    if (!dataset) return NULL;
    *dataset->source = (hk_source){.read = read_pictures, .decodes = true};
    dataset->sample_names = paths;
    const hk_model_info *schema = hk_info_of(model);
    if (schema->sample_rate > 0)
        return hk_dataset_or_null(
            dataset, hk_describe_sounds(dataset, count, &(husk_dataset_opts){.model = model}, schema));
    husk_preprocess *to = &dataset->fitted;
    husk_status status = husk_get_preprocess(model, to);
    if (status == HUSK_OK && (to->channels == 0 || to->height == 0 || to->width == 0))
        status = hk_fail(HUSK_ERR_SHAPE,
                         "the model's input does not tell the size of its pictures, and none is stored");
    if (status == HUSK_OK)
        status =
            hk_dataset_set_samples(dataset, count, HUSK_SHAPE(to->channels, to->height, to->width), HUSK_U8);
    return hk_dataset_or_null(dataset, status);
}
