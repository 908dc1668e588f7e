/* Decoding and fitting pictures. */
#include "io/file.h"
#include "test/support/data_files.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { HEIGHT = 7, WIDTH = 11 };

static uint8_t test_byte(int y, int x, int channel) {
    int k = (y * WIDTH + x) * 3 + channel;
    return (uint8_t)(k * k * 5 + k * 37);
}

/* The expected bytes are Pillow's, resizing along x and then along y. Each case also runs on padded,
 * bottom-up BGRA. */
static void fitting_gives_the_bytes_of_pillow(void **state) {
    (void)state;
    static const struct {
        husk_preprocess preprocess;
        float want[18];
    } cases[] = {
        {{.channels = 3, .height = 2, .width = 3},
         {139, 142, 150, 149, 144, 155, 129, 127, 111, 117, 91, 97, 138, 136, 125, 91, 118, 93}},
        {{.channels = 1, .height = 1, .width = 17, .filter = HUSK_IMAGE_BICUBIC},
         {112, 119, 130, 141, 141, 132, 122, 121, 126, 112, 107, 115, 125, 119, 94, 126, 157}},
        {{.channels = 3,
          .height = 2,
          .width = 2,
          .fit = HUSK_IMAGE_CROP,
          .filter = HUSK_IMAGE_BICUBIC,
          .crop_fraction = 0.4f},
         {146, 104, 166, 127, 138, 110, 126, 75, 115, 158, 95, 60}},
        {{.channels = 1, .height = 4, .width = 3, .fit = HUSK_IMAGE_LETTERBOX},
         {0, 0, 0, 133, 133, 124, 124, 110, 114, 0, 0, 0}},
    };
    uint8_t rgb[HEIGHT][WIDTH][3], bgra[HEIGHT][WIDTH + 2][4] = {0};
    for (int i = 0; i < HEIGHT * WIDTH * 3; i++) {
        int y = i / 3 / WIDTH, x = i / 3 % WIDTH;
        rgb[y][x][i % 3] = bgra[HEIGHT - 1 - y][x][2 - i % 3] = test_byte(y, x, i % 3);
    }
    const husk_image images[] = {
        {rgb, WIDTH, HEIGHT, 0, HUSK_PIXELS_RGB},
        {bgra[HEIGHT - 1], WIDTH, HEIGHT, -(ptrdiff_t)sizeof bgra[0], HUSK_PIXELS_BGRA}};
    for (int i = 0; i < 2 * HK_COUNT(cases); i++) {
        husk_preprocess to = cases[i / 2].preprocess;
        to.scale = 1;
        float got[18];
        int count = to.channels * to.height * to.width;
        assert_ok(husk_image_preprocess(&images[i % 2], &to, got, (size_t)count * sizeof *got));
        assert_close(got, cases[i / 2].want, count, 0);
    }
}

static void a_plain_picture_stays_plain_at_any_size(void **state) {
    (void)state;
    static uint8_t grey[65535];
    memset(grey, 51, sizeof grey);
    const int sizes[][2] = {{1, 1}, {65535, 1}, {1, 65535}, {5, 3}, {6, 4}, {251, 257}};
    for (int i = 0; i < 4 * HK_COUNT(sizes); i++) {
        husk_preprocess to = {.channels = 3,
                              .height = 3,
                              .width = 5,
                              .fit = i % 2,
                              .filter = i / 2 % 2,
                              .mean = {0, 0.1f, 0.4f},
                              .std = {0, 0.5f, 2}};
        float got[3][15];
        husk_image image = {grey, sizes[i / 4][0], sizes[i / 4][1], 0, HUSK_PIXELS_GREY};
        assert_ok(husk_image_preprocess(&image, &to, got[0], sizeof got));
        for (int k = 0; k < 15; k++)
            assert_close(((float[]){got[0][k], got[1][k], got[2][k]}), ((float[]){0.2f, 0.2f, -0.1f}), 3,
                         1e-6);
    }
}

static void wrong_images_and_options_are_refused(void **state) {
    (void)state;
    float value;
    husk_image image = {"abcdef", 2, 1, 5, HUSK_PIXELS_RGB};
    husk_preprocess to = {.channels = 1, .height = 1, .width = 1};
    assert_fails(husk_image_preprocess(&image, &to, &value, 4), HUSK_ERR_SHAPE, "stride of 5 bytes");
    image.stride = 0;
    assert_fails(husk_image_preprocess(&image, &to, &value, 3), HUSK_ERR_SHAPE, "need 4 bytes");
    assert_fails(husk_image_preprocess(&image, NULL, &value, 4), HUSK_ERR_ARGUMENT, "needs its channels");
    to.crop_fraction = 2;
    assert_fails(husk_image_preprocess(&image, &to, &value, 4), HUSK_ERR_ARGUMENT, "crop fraction");
    image.height = 0;
    assert_fails(husk_image_preprocess(&image, &to, &value, 4), HUSK_ERR_SHAPE, "0 high");
}

static husk_image *must_load(const char *path, int width, int height, husk_pixel_format format) {
    husk_image *image = husk_image_load(path);
    assert_ok(status_of(image));
    assert_true(image->width == width && image->height == height && image->format == format);
    return image;
}

static void every_kind_of_png_decodes(void **state) {
    (void)state;
    enum { GREY = 0, RGB = 2, PALETTE = 3, ALPHA = 4 };
    static const struct {
        int type, bits;
        const char *rows, *want;
    } cases[] = {{GREY, 1, "\x80\x40", "\xff\0\0\xff"},
                 {GREY, 16, "aabbccdd", "abcd"},
                 {GREY | ALPHA, 8, "a\0b\1c\2d\3", "abcd"},
                 {PALETTE, 2, "\xe0\x40", "jklghidefabc"},
                 {RGB, 8, "abcdefghijkl", "abcdefghijkl"},
                 {RGB | ALPHA, 16, "aabbcc..ddeeff..gghhii..jjkkll..", "abcdefghijkl"}};
    for (int i = 0; i < 2 * HK_COUNT(cases); i++) {
        int type = cases[i / 2].type;
        put_png("wrong-name.jpg",
                (test_picture){.width = 2,
                               .height = 2,
                               .rows = cases[i / 2].rows,
                               .type = type,
                               .bits = cases[i / 2].bits,
                               .progressive = i % 2,
                               .palette = type == PALETTE ? (const uint8_t *)"abcdefghijkl" : NULL});
        husk_image *image =
            must_load("wrong-name.jpg", 2, 2, type & RGB ? HUSK_PIXELS_RGB : HUSK_PIXELS_GREY);
        assert_memory_equal(image->pixels, cases[i / 2].want, type & RGB ? 12 : 4);
        husk_image_free(image);
    }
}

static void every_kind_of_jpeg_decodes(void **state) {
    (void)state;
    /* CMYK is stored as the paper that is left. */
    const uint8_t colour[] = {200, 100, 50, 128}, inked[] = {100, 50, 25};
    for (int i = 0; i < 6; i++) {
        int channels = (int[]){1, 3, 4}[i / 2];
        uint8_t rows[9 * 5 * 4];
        for (int k = 0; k < (int)sizeof rows; k++) rows[k] = colour[k % channels];
        put_jpeg("a", (test_picture){
                          .width = 9, .height = 5, .rows = rows, .channels = channels, .progressive = i % 2});
        husk_image *image = must_load("a", 9, 5, channels == 1 ? HUSK_PIXELS_GREY : HUSK_PIXELS_RGB);
        int kept = channels == 1 ? 1 : 3;
        for (int k = 0; k < 9 * 5 * kept; k++)
            assert_true(
                abs(((const uint8_t *)image->pixels)[k] - (channels == 4 ? inked : colour)[k % kept]) <= 1);
        husk_image_free(image);
    }
}

/* The stored picture has six plain blocks, "abc" above "def", which JPEG keeps exactly. */
static void exif_turns_pictures_upright(void **state) {
    (void)state;
    const char *const upright[] = {"abcdef", "cbafed", "fedcba", "defabc",
                                   "adbecf", "daebfc", "fcebda", "cfbead"};
    uint8_t rows[16 * 24];
    for (int i = 0; i < (int)sizeof rows; i++) rows[i] = (uint8_t)('a' + i / 24 / 8 * 3 + i % 24 / 8);
    for (int orientation = 1; orientation <= 8; orientation++) {
        put_jpeg("a",
                 (test_picture){
                     .width = 24, .height = 16, .rows = rows, .channels = 1, .orientation = orientation});
        int columns = orientation < 5 ? 3 : 2;
        husk_image *image = must_load("a", 8 * columns, 48 / columns, HUSK_PIXELS_GREY);
        for (int i = 0; i < 6; i++)
            assert_int_equal(
                ((const uint8_t *)image->pixels)[i / columns * 8 * image->stride + i % columns * 8],
                upright[orientation - 1][i]);
        husk_image_free(image);
    }
}

static void claim_png_side(const char *path, int side) {
    hk_bytes file;
    assert_ok(hk_file_map(path, &file));
    uint8_t *header = (uint8_t *)file.data + 12;
    for (int i = 0; i < 8; i++) header[4 + i] = (uint8_t)(side >> (24 - i % 4 * 8));
    for (int i = 0; i < 4; i++) header[17 + i] = (uint8_t)(crc32(0, header, 17) >> (24 - i * 8));
    put_file(path, file.data, file.size);
    hk_bytes_free(&file);
}

#define assert_broken(path, cause) assert_fails(status_of(husk_image_load(path)), HUSK_ERR_FORMAT, cause)

static void broken_pictures_and_bombs_are_refused(void **state) {
    (void)state;
    put_text("a", "");
    assert_broken("a", "a: is empty");
    put_text("a", "GIF89a");
    assert_broken("a", "is a GIF file");
    put_plain_png("a", 4, 4, 0);
    claim_png_side("a", 5000);
    assert_broken("a", "the PNG data is damaged");
    claim_png_side("a", 16000);
    assert_broken("a", "like a bomb");
    claim_png_side("a", 100000);
    assert_broken("a", "the limits are");
    put_plain_png("a", 4, 4, 0);
    cut_file("a", 20);
    assert_broken("a", "the PNG data is cut off");

    uint8_t rows[32 * 32];
    for (int i = 0; i < (int)sizeof rows; i++) rows[i] = test_byte(0, i, 0);
    for (int progressive = 0; progressive < 2; progressive++) {
        put_jpeg("a",
                 (test_picture){
                     .width = 32, .height = 32, .rows = rows, .channels = 1, .progressive = progressive});
        cut_file("a", 100);
        assert_broken("a", "the JPEG data is cut off");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fitting_gives_the_bytes_of_pillow),
        cmocka_unit_test(a_plain_picture_stays_plain_at_any_size),
        cmocka_unit_test(wrong_images_and_options_are_refused),
        scratch_test(every_kind_of_png_decodes),
        scratch_test(every_kind_of_jpeg_decodes),
        scratch_test(exif_turns_pictures_upright),
        scratch_test(broken_pictures_and_bombs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
