/* YOLO: a text file for each picture, with a line "class x y width height" for each box. Those are its centre
 * and size, as shares of the picture. A line of a class and a polygon stands for the box around that. */
#include "io/data/annotated/annotated.h"

#include <math.h>
#include <string.h>

#ifdef HUSK_HAVE_YAML
#include <yaml.h>
#endif

#define MAX_CLASSES 10000
#define LARGEST_SHARE 2 /* a box may cross the edge, but a larger number is one of pixels */

/* --- Names ------------------------------------------------------------------------------------------- */

static husk_status add_name(hk_annotated *data, const char *name) {
    int index;
    HK_TRY(hk_annotated_class(data, name, &index));
    return data->classes.items[index].uses == 1
               ? HUSK_OK
               : hk_fail(HUSK_ERR_FORMAT, "two classes are called \"%.100s\"", name);
}

static husk_status read_name_lines(hk_annotated *data, char *text) {
    for (const char *line; (line = hk_next_line(&text));) {
        if (*line) HK_TRY(add_name(data, line));
    }
    return HUSK_OK;
}

#ifdef HUSK_HAVE_YAML

static const char *scalar_of(yaml_document_t *document, int index) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

/* The value of a mapping's key, or 0. */
static int value_at(yaml_document_t *document, const yaml_node_t *mapping, const char *key) {
    if (!mapping || mapping->type != YAML_MAPPING_NODE) return 0;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        if (strcmp(scalar_of(document, pair->key), key) == 0) return pair->value;
    }
    return 0;
}

/* `names` is a list, or a mapping from 0, 1, ... */
static husk_status read_name_node(hk_annotated *data, yaml_document_t *document) {
    const yaml_node_t *names =
        yaml_document_get_node(document, value_at(document, yaml_document_get_root_node(document), "names"));
    bool is_list = names && names->type == YAML_SEQUENCE_NODE;
    for (int i = 0; i < MAX_CLASSES; i++) {
        int node = !is_list ? value_at(document, names, hk_fixed_text(i, 0).chars)
                   : names->data.sequence.items.start + i < names->data.sequence.items.top
                       ? names->data.sequence.items.start[i]
                       : 0;
        if (node == 0) break;
        HK_TRY(add_name(data, scalar_of(document, node)));
    }
    return HUSK_OK;
}

static husk_status read_yaml(hk_annotated *data, char *text) {
    const size_t max_bytes = 1 << 18; /* libyaml takes the square of a text's nesting */
    if (strlen(text) > max_bytes) return hk_fail(HUSK_ERR_FORMAT, "is larger than 256 KiB");
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        return hk_fail(HUSK_ERR_MEMORY, "out of host memory for reading YAML");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool is_whole = yaml_parser_load(&parser, &document);
    husk_status status =
        is_whole ? read_name_node(data, &document)
                 : hk_fail(HUSK_ERR_FORMAT, "line %zu is not valid YAML: %s", parser.problem_mark.line + 1,
                           parser.problem ? parser.problem : "out of memory");
    if (is_whole) yaml_document_delete(&document);
    yaml_parser_delete(&parser);
    return status;
}

#else

static husk_status read_yaml(hk_annotated *data, char *text) {
    (void)data, (void)text;
    return hk_fail(
        HUSK_ERR_UNSUPPORTED,
        "this build reads no YAML; install libyaml and build again, or list the names in classes.txt");
}

#endif

static husk_status read_names(hk_annotated *data) {
    for (int i = 0; i < data->name_files.count && data->classes.count == 0; i++) {
        const char *path = data->name_files.paths[i];
        char *text = hk_read_text(path, &data->pool);
        if (!text) return hk_failure();
        bool is_yaml = hk_ends_with_ignoring_case(path, "ml");
        HK_TRY(hk_in_file(path, (is_yaml ? read_yaml : read_name_lines)(data, text)));
    }
    data->has_class_numbers = data->classes.count == 0;
    return HUSK_OK;
}

/* --- Boxes ------------------------------------------------------------------------------------------- */

/* Cuts the next number off the line. Commas part the numbers, unless blanks do and no point shows. */
static husk_status next_number(const char **at, bool has_decimal_commas, double *value) {
    const char *separators = has_decimal_commas ? " \t;" : " \t;,";
    size_t length = strcspn(*at, separators);
    if (!hk_parse_double(*at, length, has_decimal_commas ? ',' : '.', value) || !isfinite(*value))
        return hk_fail(HUSK_ERR_FORMAT, "\"%.*s\" is not a number", (int)hk_min((int64_t)length, 40), *at);
    *at += length;
    *at += strspn(*at, separators);
    return HUSK_OK;
}

static husk_status set_class(hk_annotated *data, double number, hk_labelled_box *box) {
    int limit = data->has_class_numbers ? MAX_CLASSES : data->classes.count;
    if (number < 0 || number >= limit || number != floor(number))
        return hk_fail(HUSK_ERR_FORMAT, "the class %s is none of 0 to %d", hk_number_text(number, 9).chars,
                       limit - 1);
    box->class_index = (int)number;
    while (data->classes.count <= box->class_index)
        HK_TRY(add_name(data, hk_fixed_text(data->classes.count, 0).chars));
    return HUSK_OK;
}

static husk_status read_line(hk_annotated *data, const char *line, hk_labelled_box *box) {
    bool has_decimal_commas = !strchr(line, '.') && strpbrk(line, " \t;") && !strstr(line, ", ");
    double number, first[HK_BOX_SIDES], hull[HK_BOX_SIDES] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    HK_TRY(next_number(&line, has_decimal_commas, &number));
    HK_TRY(set_class(data, number, box));
    int count = 0;
    for (; *line; count++) {
        HK_TRY(next_number(&line, has_decimal_commas, &number));
        if (fabs(number) > LARGEST_SHARE)
            return hk_fail(
                HUSK_ERR_FORMAT,
                "%s is not a share of the picture; YOLO labels run from 0 to 1, and are not pixels",
                hk_number_text(number, 9).chars);
        if (count < HK_BOX_SIDES) first[count] = number;
        hull[HK_LEFT + count % 2] = fmin(hull[HK_LEFT + count % 2], number);
        hull[HK_RIGHT + count % 2] = fmax(hull[HK_RIGHT + count % 2], number);
    }
    if (count < HK_BOX_SIDES || count % 2 != 0)
        return hk_fail(HUSK_ERR_FORMAT, "has %d numbers, where a box has 5: class, x, y, width and height",
                       count + 1);
    for (int i = 0; i < HK_BOX_SIDES; i++)
        box->sides[i] =
            count > HK_BOX_SIDES ? hull[i] : first[i % 2] + first[2 + i % 2] * (i < HK_RIGHT ? -0.5 : 0.5);
    return HUSK_OK;
}

static husk_status read_file(hk_annotated *data, int example, hk_pool *pool) {
    const char *path = data->examples[example].label;
    char *rest = hk_read_text(path, pool);
    if (!rest) return hk_failure();
    hk_labelled_box box = {.example = example, .line = 1};
    for (const char *line; (line = hk_next_line(&rest)); box.line++) {
        if (!*line || *line == '#') continue;
        if (read_line(data, line, &box) != HUSK_OK) {
            hk_add_context("%s:%d", path, box.line);
            return hk_failure();
        }
        HK_TRY(hk_annotated_add_box(data, box));
    }
    return HUSK_OK;
}

husk_status hk_read_yolo(hk_annotated *data) {
    husk_status status = read_names(data);
    for (int i = 0; status == HUSK_OK && i < data->count; i++) {
        hk_pool pool = {0};
        if (data->examples[i].label && data->examples[i].split != HK_NO_SPLIT)
            status = read_file(data, i, &pool);
        hk_pool_free(&pool);
    }
    return status;
}
