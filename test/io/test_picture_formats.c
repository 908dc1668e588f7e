/* BMP, TIFF, WebP and PPM files, and transparent pictures. */
#include "husk/model.h"
#include "husk/networks.h"
#include "io/image/codec.h"
#include "test/support/data_files.h"

#include <string.h>

#ifdef HUSK_HAVE_TIFF
#include <tiffio.h>
#endif
#ifdef HUSK_HAVE_WEBP
#include <webp/encode.h>
#endif

#define BYTES(text) (text), sizeof(text) - 1

/* The picture is 2 x 2, so it has 4 or 12 bytes. Frees it. */
static void assert_pixels(husk_image *image, const char *want, size_t size) {
    if (!image && husk_last_status() == HUSK_ERR_UNSUPPORTED) skip();
    assert_ok(status_of(image));
    if (!image) return;
    assert_true(image->width == 2 && image->height == 2);
    assert_int_equal(image->format, size == 4 ? HUSK_PIXELS_GREY : HUSK_PIXELS_RGB);
    assert_memory_equal(image->pixels, want, size);
    husk_image_free(image);
}

static void assert_damaged(const void *data, size_t size, const char *cause) {
    assert_fails(status_of(husk_image_decode(data, size)), HUSK_ERR_FORMAT, cause);
}

static void every_kind_of_ppm_decodes(void **state) {
    (void)state;
    assert_pixels(husk_image_decode(BYTES("P6\n# a comment\n2 2\n255\nabcdefghijkl")), BYTES("abcdefghijkl"));
    assert_pixels(husk_image_decode(BYTES("P5 2 2 65535\naabbccdd")), BYTES("abcd"));
    assert_pixels(husk_image_decode(BYTES("P2\r\n2 2\r\n15\r\n0 5\r\n10 15\r\n")), BYTES("\0\x55\xaa\xff"));
    assert_pixels(husk_image_decode(BYTES("P4 2 2\n\x80\x40")), BYTES("\0\xff\xff\0"));
    assert_damaged(BYTES("P6 2 2 255\nabcdef"), "cut off");
    assert_damaged(BYTES("P5 60000 60000 255\n"), "the limits are");
}

static size_t make_bmp(uint8_t *file, int height, int bits, const char *body, size_t size) {
    const int32_t palette = bits == 8 ? 2 : 0;
    const int32_t header[13] = {
        54 + (int32_t)size, 0, 54 + 4 * palette, 40, 2, height, 1 | bits << 16, [11] = palette};
    file[0] = 'B';
    file[1] = 'M';
    memcpy(file + 2, header, sizeof header);
    memcpy(file + 54, body, size);
    return 54 + size;
}

static void every_kind_of_bmp_decodes(void **state) {
    (void)state;
    uint8_t file[128];
    assert_pixels(husk_image_decode(file, make_bmp(file, 2, 24, BYTES("ihglkj..cbafed.."))),
                  BYTES("abcdefghijkl"));
    assert_pixels(husk_image_decode(file, make_bmp(file, -2, 24, BYTES("cbafed..ihglkj.."))),
                  BYTES("abcdefghijkl"));
    assert_pixels(husk_image_decode(file, make_bmp(file, 2, 8, BYTES("aaa.bbb.\1\1..\0\1.."))),
                  BYTES("abbb"));
    assert_damaged(file, make_bmp(file, 2, 24, BYTES("ihglkj..cb")), "cut off");
}

#ifdef HUSK_HAVE_TIFF
static void put_tiff(const char *mode, int photometric, int samples, int bits, int orientation,
                     const char *rows) {
    TIFF *file = TIFFOpen("a", mode);
    const int tags[][2] = {{TIFFTAG_IMAGEWIDTH, 2},
                           {TIFFTAG_IMAGELENGTH, 2},
                           {TIFFTAG_BITSPERSAMPLE, bits},
                           {TIFFTAG_SAMPLESPERPIXEL, samples},
                           {TIFFTAG_PHOTOMETRIC, photometric},
                           {TIFFTAG_ORIENTATION, orientation},
                           {TIFFTAG_COMPRESSION, COMPRESSION_LZW},
                           {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
                           {TIFFTAG_SAMPLEFORMAT, bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT}};
    for (int i = 0; i < HK_COUNT(tags); i++) TIFFSetField(file, (uint32_t)tags[i][0], tags[i][1]);
    if (samples % 2 == 0) TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    char copy[32];
    memcpy(copy, rows, (size_t)(samples * bits / 2));
    assert_true(TIFFWriteEncodedStrip(file, 0, copy, samples * bits / 2) > 0);
    TIFFClose(file);
}
#endif

static void every_kind_of_tiff_decodes(void **state) {
    (void)state;
#ifdef HUSK_HAVE_TIFF
    put_tiff("wl", PHOTOMETRIC_RGB, 3, 8, 1, "abcdefghijkl");
    assert_pixels(husk_image_load("a"), BYTES("abcdefghijkl"));
    put_tiff("w8", PHOTOMETRIC_RGB, 4, 8, 1, "abc\377def\377ghi\377\377\0\377\200");
    assert_pixels(husk_image_load("a"), BYTES("abcdefghi\377\0\377"));
    put_tiff("wb", PHOTOMETRIC_MINISBLACK, 1, 16, 1, "aabbccdd");
    assert_pixels(husk_image_load("a"), BYTES("abcd"));
    put_tiff("w", PHOTOMETRIC_MINISWHITE, 1, 8, 1, "\0\1\2\3");
    assert_pixels(husk_image_load("a"), BYTES("\xff\xfe\xfd\xfc"));
    const char *const upright[] = {"abcd", "badc", "dcba", "cdab", "acbd", "cadb", "dbca", "bdac"};
    for (int i = 0; i < HK_COUNT(upright); i++) {
        put_tiff("w", PHOTOMETRIC_MINISBLACK, 1, 8, i + 1, "abcd");
        assert_pixels(husk_image_load("a"), upright[i], 4);
    }
    cut_file("a", 100);
    assert_fails(status_of(husk_image_load("a")), HUSK_ERR_FORMAT, "damaged or cut off");
    put_tiff("w", PHOTOMETRIC_MINISBLACK, 1, 32, 1, "aaaabbbbccccdddd");
    assert_fails(status_of(husk_image_load("a")), HUSK_ERR_FORMAT, "holds floats");
#else
    skip();
#endif
}

static void webp_decodes(void **state) {
    (void)state;
#ifdef HUSK_HAVE_WEBP
    uint8_t *file;
    size_t size = WebPEncodeLosslessRGBA((const uint8_t *)"abc.def.ghi.jkl.", 2, 2, 8, &file);
    assert_pixels(husk_image_decode(file, size), BYTES("abcdefghijkl"));
    assert_damaged(file, size - 8, "the WebP data is");
    WebPFree(file);
#else
    skip();
#endif
}

static void large_scans_are_no_bombs(void **state) {
    (void)state;
    assert_ok(hk_image_check_size(4961, 7016, 1000));  /* A4 at 600 dpi */
    assert_ok(hk_image_check_size(9921, 14031, 1000)); /* and at 1200 */
    assert_fails(hk_image_check_size(16000, 16000, 1000), HUSK_ERR_FORMAT, "like a bomb");
}

/* A grey picture with alpha: opaque, half covered, and twice empty. */
static void put_ink(const char *path, uint8_t ink) {
    const uint8_t rows[] = {ink, 255, ink, 128, ink, 0, ink, 0};
    put_png(path, (test_picture){.width = 2, .height = 2, .rows = rows, .type = 4, .bits = 8});
}

static void ink_on_a_transparent_ground_shows(void **state) {
    (void)state;
    static const struct {
        uint8_t ink;
        husk_image_alpha alpha;
        float want[4];
    } cases[] = {{0, HUSK_ALPHA_DEFAULT, {0, 127, 255, 255}},
                 {255, HUSK_ALPHA_BLEND, {255, 128, 0, 0}},
                 {0, HUSK_ALPHA_IGNORE, {0, 0, 0, 0}}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        put_ink("a", cases[i].ink);
        husk_image *image = husk_image_load("a");
        husk_preprocess to = {.channels = 1, .height = 2, .width = 2, .scale = 1, .alpha = cases[i].alpha};
        float got[4];
        assert_ok(husk_image_preprocess(image, &to, got, sizeof got));
        assert_close(got, cases[i].want, 4, 0);
        husk_image_free(image);
    }
}

static void assert_sees(husk_graph *model, const char *want) {
    husk_dataset *data = must_open("data", OPTS(.model = model, .val_split = -1));
    uint8_t sample[4];
    assert_ok(husk_dataset_read(data, 0, 1, sample, NULL));
    assert_memory_equal(sample, want, 4);
    husk_dataset_free(data);
}

static void a_model_stores_whether_it_sees_transparency(void **state) {
    (void)state;
    put_ink("data/a/ink.png", 0);
    put_ink("data/b/ink.png", 255);
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    husk_output(husk_network(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 2, 2)), "mlp", 2), "y");
    assert_sees(model, "\0\x7f\xff\xff");
    assert_ok(husk_save(model, "silent.onnx", NULL));
    assert_ok(husk_set_class_names(model, 2, (const char *[]){"a", "b"}));
    assert_ok(husk_save(model, "new.husk", NULL));
    husk_graph_free(model);

    const char *const files[][2] = {{"new.husk", "\0\x7f\xff\xff"}, {"silent.onnx", "\0\0\0\0"}};
    for (int i = 0; i < HK_COUNT(files); i++) {
        model = husk_load(device, files[i][0], NULL);
        assert_ok(husk_set_preprocess(model, &(husk_preprocess){.std = {2}}));
        assert_ok(husk_set_class_names(model, 2, (const char *[]){"a", "b"}));
        assert_sees(model, files[i][1]);
        husk_graph_free(model);
    }
    husk_preprocess released;
    model = husk_load(device, HUSK_TEST_DATA "/models/version1.husk", NULL);
    assert_ok(husk_get_preprocess(model, &released));
    assert_int_equal(released.alpha, HUSK_ALPHA_IGNORE);
    husk_graph_free(model);
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_ppm_decodes),
        cmocka_unit_test(every_kind_of_bmp_decodes),
        scratch_test(every_kind_of_tiff_decodes),
        cmocka_unit_test(webp_decodes),
        cmocka_unit_test(large_scans_are_no_bombs),
        scratch_test(ink_on_a_transparent_ground_shows),
        scratch_test(a_model_stores_whether_it_sees_transparency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
