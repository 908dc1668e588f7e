#include "io/image/draw.h"

#include "husk/detect.h"
#include "io/image/encode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#ifdef HUSK_HAVE_FONT
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_easy_font.h>
#endif

#define CAPTION_BYTES 48
#define CAPTION_HEIGHT 11    /* in the font's pixels */
#define SIDE_FOR_A_PIXEL 600 /* a larger picture gets thicker lines and larger text */

uint32_t hk_class_colour(int label) {
    static const uint32_t colours[] = {0x40c4ff, 0xffab40, 0x69f0ae, 0xff80ab, 0xffff4d,
                                       0xb388ff, 0x18ffff, 0xff6e5a, 0xc6ff00, 0xd7ccc8};
    return colours[(unsigned)label % (unsigned)HK_COUNT(colours)];
}

static int within(double place, int size) {
    return (int)lround(fmin(fmax(place, 0), size));
}

static void fill(const husk_image *canvas, double left, double top, double width, double height,
                 uint32_t colour) {
    for (int y = within(top, canvas->height); y < within(top + height, canvas->height); y++) {
        uint8_t *row = hk_image_row(canvas, y);
        for (int i = 3 * within(left, canvas->width); i < 3 * within(left + width, canvas->width); i++)
            row[i] = (uint8_t)(colour >> (16 - 8 * (i % 3)));
    }
}

static void draw_frame(const husk_image *canvas, const husk_box *box, int scale) {
    uint32_t colour = hk_class_colour(box->label);
    double line = 2 * scale;
    fill(canvas, box->x, box->y, box->width, line, colour);
    fill(canvas, box->x, box->y + box->height - line, box->width, line, colour);
    fill(canvas, box->x, box->y, line, box->height, colour);
    fill(canvas, box->x + box->width - line, box->y, line, box->height, colour);
}

#ifdef HUSK_HAVE_FONT

/* The font has only ASCII. Letters lose their accents, and a name in another script becomes its class's
 * number. */
static void write_caption(const husk_box *box, char caption[CAPTION_BYTES]) {
    utf8proc_uint8_t *plain = NULL;
    utf8proc_map((const utf8proc_uint8_t *)box->name, 0, &plain,
                 UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE | UTF8PROC_STRIPMARK | UTF8PROC_COMPAT);
    bool is_ascii = plain != NULL;
    for (const uint8_t *at = plain; is_ascii && *at; at++) is_ascii = *at >= ' ' && *at <= '~';
    int percent = (int)lroundf(100 * box->score);
    if (is_ascii)
        snprintf(caption, CAPTION_BYTES, "%.30s %d%%", (const char *)plain, percent);
    else
        snprintf(caption, CAPTION_BYTES, "class %d %d%%", box->label, percent);
    free(plain);
}

static void draw_caption(const husk_image *canvas, const husk_box *box, int scale) {
    char caption[CAPTION_BYTES];
    write_caption(box, caption);
    double width = (stb_easy_font_width(caption) + 3) * scale, height = CAPTION_HEIGHT * scale;
    double left = round(fmax(fmin(box->x, canvas->width - width), 0)), top = round(fmax(box->y - height, 0));
    fill(canvas, left, top, width, height, hk_class_colour(box->label));
    struct {
        float x, y, z, colour;
    } corners[CAPTION_BYTES * 12][4];
    int strokes = stb_easy_font_print(2, 1, caption, NULL, corners, sizeof corners);
    for (int i = 0; i < strokes; i++)
        fill(canvas, left + corners[i][0].x * (float)scale, top + corners[i][0].y * (float)scale,
             (corners[i][2].x - corners[i][0].x) * (float)scale,
             (corners[i][2].y - corners[i][0].y) * (float)scale, 0);
}

#else

static void draw_caption(const husk_image *canvas, const husk_box *box, int scale) {
    (void)canvas, (void)box, (void)scale;
}

#endif

static husk_image *rgb_copy(const hk_pixels *pixels) {
    husk_image *canvas = hk_image_new(pixels->width, pixels->height, 3);
    for (int y = 0; canvas && y < pixels->height; y++) {
        const uint8_t *from = pixels->first + y * pixels->row_step;
        uint8_t *to = hk_image_row(canvas, y);
        for (int i = 0; i < 3 * pixels->width; i++) {
            int alpha = pixels->alpha ? pixels->alpha[(ptrdiff_t)y * pixels->width + i / 3] : UINT8_MAX;
            int colour = from[i / 3 * pixels->pixel_step + i % pixels->channels * pixels->channel_step];
            to[i] = (uint8_t)(colour * alpha / UINT8_MAX + UINT8_MAX - alpha);
        }
    }
    return canvas;
}

husk_status husk_detections_draw(const husk_detections *result, const husk_image *image, const char *path) {
    if (!result) return hk_null_handle("detections");
    hk_pixels pixels;
    HK_TRY(hk_pixels_of(image, &pixels));
    husk_image *canvas = rgb_copy(&pixels);
    if (!canvas) return HUSK_ERR_MEMORY;
    int scale = (int)hk_max(hk_max(pixels.width, pixels.height) / SIDE_FOR_A_PIXEL, 1);
    for (int i = result->count - 1; i >= 0; i--) draw_frame(canvas, &result->boxes[i], scale);
    for (int i = result->count - 1; i >= 0; i--) draw_caption(canvas, &result->boxes[i], scale);
    hk_text file = {0};
    husk_status status = hk_png_encode(canvas, NULL, &file);
    if (status == HUSK_OK) status = hk_file_write(path, file.chars, file.length);
    hk_text_free(&file);
    husk_image_free(canvas);
    return status;
}
