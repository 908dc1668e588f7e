/* Pascal VOC: an XML file for each picture. */
#include "io/data/annotated/annotated.h"

#ifdef HUSK_HAVE_XML

#include <expat.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PATH_BYTES 128
#define MAX_DEPTH 32

typedef struct reader {
    hk_annotated *data;
    int example;
    XML_Parser parser;
    husk_status status;

    /* The open elements below the root, as "/object/bndbox". An object's parts have boxes too. */
    char path[PATH_BYTES];
    size_t lengths[MAX_DEPTH];
    int depth;
    hk_text text;

    hk_labelled_box *boxes; /* kept back, since the size may come after them */
    int count, capacity;
} reader;

static int line_of(const reader *self) {
    return (int)XML_GetCurrentLineNumber(self->parser);
}

static bool is_at(const reader *self, const char *path) {
    return hk_equal_ignoring_case(self->path, path);
}

static husk_status open_element(reader *self, const char *name) {
    if (self->depth == MAX_DEPTH) return hk_fail(HUSK_ERR_FORMAT, "is nested more than %d deep", MAX_DEPTH);
    if (self->depth == 0 && !hk_equal_ignoring_case(name, "annotation"))
        return hk_fail(HUSK_ERR_FORMAT, "starts with <%.40s>, where Pascal VOC has <annotation>", name);
    size_t length = self->lengths[self->depth] = strlen(self->path);
    if (self->depth++ > 0) snprintf(self->path + length, sizeof self->path - length, "/%s", name);
    self->text.length = 0;
    if (!is_at(self, "/object")) return HUSK_OK;
    if (!hk_reserve(&self->boxes, &self->capacity, self->count + 1LL, sizeof *self->boxes))
        return HUSK_ERR_MEMORY;
    self->boxes[self->count++] =
        (hk_labelled_box){self->example, -1, false, {NAN, NAN, NAN, NAN}, line_of(self)};
    return HUSK_OK;
}

static const char *trimmed_text(reader *self) {
    hk_text *text = &self->text;
    while (text->length > 0 && strchr(" \t\r\n", text->chars[text->length - 1])) text->length--;
    hk_text_append(text, "", 1);
    return hk_text_chars(text) + strspn(hk_text_chars(text), " \t\r\n");
}

static husk_status read_number(reader *self, double *value) {
    const char *text = trimmed_text(self);
    if (hk_parse_double(text, strlen(text), strchr(text, ',') ? ',' : '.', value) && isfinite(*value))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_FORMAT, "<%s> holds \"%.40s\", which is not a number",
                   strrchr(self->path, '/') + 1, text);
}

static husk_status read_side(reader *self, int *side) {
    double value;
    HK_TRY(read_number(self, &value));
    *side = value >= 1 && value <= HK_MAX_IMAGE_SIDE ? (int)value : 0;
    return HUSK_OK;
}

static husk_status close_element(reader *self) {
    static const char *const sides[] = {"/object/bndbox/xmin", "/object/bndbox/ymin", "/object/bndbox/xmax",
                                        "/object/bndbox/ymax"};
    hk_example *example = &self->data->examples[self->example];
    if (is_at(self, "/size/width")) return read_side(self, &example->width);
    if (is_at(self, "/size/height")) return read_side(self, &example->height);
    if (self->count == 0) return HUSK_OK;
    hk_labelled_box *box = &self->boxes[self->count - 1];
    if (is_at(self, "/object/name"))
        return hk_annotated_class(self->data, trimmed_text(self), &box->class_index);
    for (int i = 0; i < HK_BOX_SIDES; i++) {
        if (is_at(self, sides[i])) return read_number(self, &box->sides[i]);
        if (is_at(self, "/object") && isnan(box->sides[i]))
            return hk_fail(HUSK_ERR_FORMAT, "the object has no <%s>", strrchr(sides[i], '/') + 1);
    }
    return is_at(self, "/object") && box->class_index < 0
               ? hk_fail(HUSK_ERR_FORMAT, "the object has no <name>")
               : HUSK_OK;
}

static void note(reader *self, husk_status status) {
    self->status = self->text.failed ? HUSK_ERR_MEMORY : status;
    if (self->status == HUSK_OK) return;
    hk_add_context("%s:%d", self->data->examples[self->example].label, line_of(self));
    XML_StopParser(self->parser, XML_FALSE);
}

static void on_start(void *user, const XML_Char *name, const XML_Char **attributes) {
    (void)attributes;
    if (((reader *)user)->status == HUSK_OK) note(user, open_element(user, name));
}

static void on_end(void *user, const XML_Char *name) {
    (void)name;
    reader *self = user;
    if (self->status != HUSK_OK) return;
    note(self, close_element(self));
    self->path[self->lengths[--self->depth]] = '\0';
}

static void on_text(void *user, const XML_Char *chars, int length) {
    hk_text_append(&((reader *)user)->text, chars, (size_t)length);
}

static husk_status parse(reader *self, const char *path, const hk_bytes *file) {
    if (file->size > INT_MAX) return hk_fail(HUSK_ERR_FORMAT, "%s: is larger than 2 GiB", path);
    if (file->size == 0)
        return hk_fail(HUSK_ERR_FORMAT, "%s: is empty; a picture without objects needs no file", path);
    XML_SetUserData(self->parser, self);
    XML_SetElementHandler(self->parser, on_start, on_end);
    XML_SetCharacterDataHandler(self->parser, on_text);
    bool is_whole =
        XML_Parse(self->parser, (const char *)file->data, (int)file->size, XML_TRUE) == XML_STATUS_OK;
    HK_TRY(self->status);
    if (!is_whole)
        return hk_fail(HUSK_ERR_FORMAT, "%s:%d: is not valid XML: %s", path, line_of(self),
                       XML_ErrorString(XML_GetErrorCode(self->parser)));
    for (int i = 0; i < self->count; i++) HK_TRY(hk_annotated_add_pixel_box(self->data, self->boxes[i]));
    return HUSK_OK;
}

static husk_status read_file(hk_annotated *data, int example) {
    const char *path = data->examples[example].label;
    hk_bytes file;
    HK_TRY(hk_file_map(path, &file));
    reader self = {.data = data, .example = example, .parser = XML_ParserCreate(NULL)};
    husk_status status = self.parser ? parse(&self, path, &file)
                                     : hk_fail(HUSK_ERR_MEMORY, "out of host memory for reading XML");
    XML_ParserFree(self.parser);
    hk_text_free(&self.text);
    free(self.boxes);
    hk_bytes_free(&file);
    return status;
}

husk_status hk_read_voc(hk_annotated *data) {
    for (int i = 0; i < data->count; i++) {
        if (data->examples[i].label && data->examples[i].split != HK_NO_SPLIT) HK_TRY(read_file(data, i));
    }
    return HUSK_OK;
}

#else

husk_status hk_read_voc(hk_annotated *data) {
    return hk_fail(HUSK_ERR_UNSUPPORTED,
                   "%s: this build reads no Pascal VOC labels; install Expat and build again", data->root);
}

#endif
