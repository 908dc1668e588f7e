/* CIFAR's binary batches: records of one label byte (CIFAR-10) or two (CIFAR-100: coarse, fine), then
 * 3 x 32 x 32 pixels. */
#include "io/data/reader.h"
#include "io/input.h"

#include <stdlib.h>
#include <string.h>

#define PICTURE_BYTES 3072
#define MAX_BATCHES 256
#define MAX_CLASSES 100
#define FULL_BATCH 10000
#define FULL_BATCH_COUNT 5
#define BATCH_PREFIX "data_batch_"

typedef struct cifar_source {
    hk_source source;
    int label_bytes, batch_count;
    hk_input batches[MAX_BATCHES];
} cifar_source;

/* Reads `size` bytes from `offset` on of record `index`. */
static husk_status read_record(const cifar_source *self, int64_t index, int offset, void *data, size_t size) {
    uint64_t place = (uint64_t)index * (uint64_t)(self->label_bytes + PICTURE_BYTES) + (uint64_t)offset;
    const hk_input *batch = self->batches;
    for (; place >= batch->size; batch++) place -= batch->size;
    return hk_input_read(batch, place, data, size);
}

static husk_status read_pictures(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                 void *targets) {
    (void)targets;
    const cifar_source *self = (const cifar_source *)dataset->source;
    for (int64_t i = 0; i < count; i++)
        HK_TRY(read_record(self, first + i, self->label_bytes, hk_row(samples, i, PICTURE_BYTES),
                           PICTURE_BYTES));
    return HUSK_OK;
}

static void close_batches(hk_source *source) {
    cifar_source *self = (cifar_source *)source;
    for (int i = 0; i < self->batch_count; i++) hk_input_close(&self->batches[i]);
}

static bool has_cifar10_name(const char *name) {
    return strncmp(name, BATCH_PREFIX, strlen(BATCH_PREFIX)) == 0 || strncmp(name, "test_batch", 10) == 0;
}

static bool has_cifar100_name(const char *name) {
    return strcmp(name, "train.bin") == 0 || strcmp(name, "test.bin") == 0;
}

/* The label bytes of a record, by the file's size, or where that does not decide by its name; 0 if unknown.
 */
static int label_bytes_of(const hk_entry *entry) {
    hk_file_facts facts;
    bool has_size = hk_facts_of(entry->path, &facts) && facts.bytes > 0;
    bool fits_10 = has_size && facts.bytes % (PICTURE_BYTES + 1) == 0;
    bool fits_100 = has_size && facts.bytes % (PICTURE_BYTES + 2) == 0;
    if (has_cifar10_name(entry->name)) return 1;
    if (fits_10 != fits_100) return fits_10 ? 1 : 2;
    return has_cifar100_name(entry->name) ? 2 : fits_10;
}

static bool claims_cifar(const hk_entry *entry) {
    if (entry->is_folder) return false;
    if (has_cifar10_name(entry->name) && !strchr(entry->name, '.')) return true;
    return hk_ends_with_ignoring_case(entry->name, ".bin") && label_bytes_of(entry) > 0;
}

static husk_status open_batch(cifar_source *self, const hk_entry *entry, uint64_t memory_limit) {
    if (!strchr(entry->name, '.'))
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: is CIFAR's Python version; get its binary version",
                       entry->path);
    if (self->batch_count == MAX_BATCHES)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: a split has at most %d batches", entry->path, MAX_BATCHES);
    hk_input *batch = &self->batches[self->batch_count++];
    HK_TRY(hk_input_open(batch, entry->path, UINT64_MAX, memory_limit));
    int record_bytes = self->label_bytes + PICTURE_BYTES;
    if (batch->size > 0 && batch->size % (uint64_t)record_bytes == 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "%s: is cut off: its %llu bytes are not whole CIFAR records of %d",
                   entry->path, (unsigned long long)batch->size, record_bytes);
}

/* A gap among data_batch_1.bin, data_batch_2.bin, ... is a lost file. */
static husk_status check_numbering(const hk_read_request *request, int64_t records) {
    bool present[MAX_BATCHES + 2] = {false};
    long highest = 0;
    for (int i = 0; i < request->count; i++) {
        const char *name = request->entries[i].name;
        if (strncmp(name, BATCH_PREFIX, strlen(BATCH_PREFIX)) != 0) continue;
        long number = strtol(name + strlen(BATCH_PREFIX), NULL, 10);
        if (number < 1 || number > MAX_BATCHES) continue;
        present[number] = true;
        highest = hk_max(highest, number);
    }
    int missing = 1;
    while (present[missing]) missing++;
    if (missing < highest)
        return hk_fail(HUSK_ERR_IO, "%s: " BATCH_PREFIX "%d.bin is missing", request->folder->path, missing);
    if (highest > 0 && highest < FULL_BATCH_COUNT && records == highest * FULL_BATCH)
        hk_notice("%s: has only %ld of CIFAR-10's %d training batches", request->folder->path, highest,
                  FULL_BATCH_COUNT);
    return HUSK_OK;
}

static husk_status read_labels(husk_dataset *dataset, int label_offset, int class_count) {
    const cifar_source *self = (const cifar_source *)dataset->source;
    int32_t *labels = dataset->targets = hk_alloc((size_t)dataset->info.count, sizeof *labels);
    if (!labels) return HUSK_ERR_MEMORY;
    for (const hk_input *batch = self->batches; batch < self->batches + self->batch_count; batch++) {
        int64_t count = 0;
        for (uint64_t at = (uint64_t)label_offset; at < batch->size;
             at += self->label_bytes + PICTURE_BYTES) {
            uint8_t label;
            HK_TRY(hk_input_read(batch, at, &label, 1));
            labels[count++] = label;
        }
        HK_TRY(hk_in_file(batch->path, hk_check_labels(labels, 0, count, class_count)));
        labels += count;
    }
    return HUSK_OK;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* A name on each line. */
static husk_status parse_names(husk_dataset *dataset, const hk_bytes *file, int class_count) {
    char *text = hk_pool_alloc(&dataset->pool, file->size + 1, 1);
    if (!text) return HUSK_ERR_MEMORY;
    memcpy(text, file->data, file->size);
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    const char *names[MAX_CLASSES];
    int count = 0;
    for (char *rest, *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        while (is_blank(*line)) line++;
        for (char *end = line + strlen(line); end > line && is_blank(end[-1]);) *--end = '\0';
        if (*line && count++ < class_count) names[count - 1] = line;
    }
    if (count != class_count)
        return hk_fail(HUSK_ERR_FORMAT, "has %d class names instead of %d", count, class_count);
    return hk_dataset_set_classes(dataset, class_count, names);
}

static husk_status name_classes(husk_dataset *dataset, const hk_listing *folder, const char *file_name,
                                int class_count) {
    for (int i = 0; i < folder->count; i++) {
        if (strcmp(folder->entries[i].name, file_name) != 0) continue;
        hk_bytes file;
        HK_TRY(hk_file_map(folder->entries[i].path, &file));
        husk_status status = parse_names(dataset, &file, class_count);
        hk_bytes_free(&file);
        return hk_in_file(folder->entries[i].path, status);
    }
    return hk_dataset_set_classes(dataset, class_count, NULL);
}

static husk_status open_cifar(husk_dataset *dataset, const hk_read_request *request) {
    static const struct {
        int label_offset, class_count;
        const char *names_file;
    } kinds[] = {
        {0, 10, "batches.meta.txt"}, {1, 100, "fine_label_names.txt"}, {0, 20, "coarse_label_names.txt"}};
    cifar_source *self = (cifar_source *)dataset->source;
    self->source = (hk_source){.read = read_pictures, .close = close_batches};
    self->label_bytes = label_bytes_of(&request->entries[0]);
    int64_t count = 0;
    for (int i = 0; i < request->count; i++) {
        HK_TRY(open_batch(self, &request->entries[i], request->opts->memory_limit));
        count += (int64_t)self->batches[i].size / (self->label_bytes + PICTURE_BYTES);
    }
    HK_TRY(check_numbering(request, count));
    HK_TRY(hk_dataset_set_samples(dataset, count, HUSK_SHAPE(3, 32, 32), HUSK_U8));
    int kind = self->label_bytes == 1 ? 0 : request->opts->coarse_labels ? 2 : 1;
    HK_TRY(read_labels(dataset, kinds[kind].label_offset, kinds[kind].class_count));
    return name_classes(dataset, request->folder, kinds[kind].names_file, kinds[kind].class_count);
}

const hk_reader hk_cifar_reader = {claims_cifar, sizeof(cifar_source), open_cifar};
