#include "test/support/data_files.h"

#include "io/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#ifdef HUSK_HAVE_PNG
#include <png.h>
#endif
#ifdef HUSK_HAVE_JPEG
#include <jpeglib.h>
#endif

static char scratch[1024], heard[8192], usual_cache[4096];
static bool moved_cache;

static void hear(const char *message, void *user) {
    (void)user;
    snprintf(heard + strlen(heard), sizeof heard - strlen(heard), "%s\n", message);
}

const char *notices(void) {
    return heard;
}

int enter_scratch(void **state) {
    (void)state;
    heard[0] = '\0';
    husk_set_notice_handler(hear, NULL);
    return make_scratch_folder(scratch, sizeof scratch) ? chdir(scratch) : -1;
}

void use_scratch_as_cache(void) {
    const char *cache = getenv("XDG_CACHE_HOME");
    if (!moved_cache) snprintf(usual_cache, sizeof usual_cache, "%s", cache ? cache : "");
    moved_cache = true;
    assert_int_equal(setenv("XDG_CACHE_HOME", scratch, 1), 0);
}

int leave_scratch(void **state) {
    (void)state;
    if (moved_cache) setenv("XDG_CACHE_HOME", usual_cache, 1);
    moved_cache = false;
    husk_set_notice_handler(NULL, NULL);
    return chdir("/") == 0 && remove_tree(scratch) ? 0 : -1;
}

void check_contains(const char *text, const char *part, const char *file, int line) {
    if (strstr(text, part)) return;
    print_error("\"%s\" is not in \"%.1000s\"\n", part, text);
    _fail(file, line);
}

static FILE *create(const char *path) {
    char folder[512];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "./%.*s", slash ? (int)(slash - path) : 0, path);
    assert_ok(hk_make_folders(folder));
    FILE *file = hk_open_to_write(path);
    assert_non_null(file);
    return file;
}

static void put_parts(const char *path, const void *head, size_t head_size, const void *data, size_t size) {
    FILE *file = create(path);
    if (head_size > 0) fwrite(head, 1, head_size, file);
    if (size > 0) fwrite(data, 1, size, file);
    assert_int_equal(fclose(file), 0);
}

void put_file(const char *path, const void *data, size_t size) {
    put_parts(path, NULL, 0, data, size);
}

void put_text(const char *path, const char *text) {
    put_file(path, text, strlen(text));
}

void gzip_file(const char *path) {
    char packed_path[512];
    snprintf(packed_path, sizeof packed_path, "%s.gz", path);
    hk_bytes plain;
    assert_ok(hk_file_map(path, &plain));
    gzFile packed = gzopen(packed_path, "wb");
    assert_int_equal(gzwrite(packed, plain.data, (unsigned)plain.size), plain.size);
    assert_int_equal(gzclose(packed), Z_OK);
    hk_bytes_free(&plain);
    assert_int_equal(remove(path), 0);
}

void cut_file(const char *path, int bytes_lost) {
    hk_bytes whole;
    assert_ok(hk_file_map(path, &whole));
    assert_false(whole.mapped);
    put_file(path, whole.data, whole.size - (size_t)bytes_lost);
    hk_bytes_free(&whole);
}

void put_idx(const char *path, husk_shape shape, const uint8_t *values) {
    uint8_t head[4 + 4 * HUSK_MAX_RANK] = {0, 0, 8, (uint8_t)shape.rank};
    for (int i = 0; i < 4 * shape.rank; i++) head[4 + i] = (uint8_t)(shape.dims[i / 4] >> (24 - i % 4 * 8));
    put_parts(path, head, 4 + 4 * (size_t)shape.rank, values, values ? (size_t)husk_shape_count(shape) : 0);
}

void put_npy(const char *path, const char *dictionary, const void *data, size_t size) {
    char head[256];
    int length =
        snprintf(head, sizeof head, "\x93NUMPY\1%c%c%c%s\n", 0, (int)strlen(dictionary) + 1, 0, dictionary);
    put_parts(path, head, (size_t)length, data, size);
}

uint8_t pattern_byte(int64_t sample, int64_t place) {
    return (uint8_t)(sample + 7 * place + place / 251);
}

void put_idx_split(const char *folder, const char *split, int count) {
    enum { AREA = 20, MOST = 256 };
    uint8_t pixels[MOST * AREA], labels[MOST];
    for (int i = 0; i < MOST * AREA; i++) pixels[i] = pattern_byte(i / AREA, i % AREA);
    for (int i = 0; i < MOST; i++) labels[i] = (uint8_t)(i % 3);
    char path[256];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte", folder, split);
    put_idx(path, HUSK_SHAPE(hk_min(count, MOST), 5, 4), pixels);
    snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte", folder, split);
    put_idx(path, HUSK_SHAPE(hk_min(count, MOST)), labels);
}

void put_cifar(const char *path, int label_bytes, int first, int count) {
    FILE *file = create(path);
    for (int i = first; i < first + count; i++) {
        if (label_bytes == 2) fputc(i % 3, file);
        fputc(i % 10, file);
        for (int place = 0; place < 3072; place++) fputc(pattern_byte(i, place), file);
    }
    assert_int_equal(fclose(file), 0);
}

#ifdef HUSK_HAVE_PNG
void put_png(const char *path, test_picture picture) {
    FILE *file = create(path);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)picture.width, (png_uint_32)picture.height, picture.bits,
                 picture.type, picture.progressive, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (picture.palette) png_set_PLTE(png, info, (png_const_colorp)picture.palette, 4);
    png_write_info(png, info);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--) {
        for (int y = 0; y < picture.height; y++)
            png_write_row(png, (png_const_bytep)picture.rows + (size_t)y * png_get_rowbytes(png, info));
    }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}
#else
void put_png(const char *path, test_picture picture) {
    (void)path, (void)picture;
    skip();
}
#endif

#ifdef HUSK_HAVE_JPEG
void put_jpeg(const char *path, test_picture picture) {
    FILE *file = create(path);
    struct jpeg_compress_struct info;
    struct jpeg_error_mgr errors;
    info.err = jpeg_std_error(&errors);
    jpeg_create_compress(&info);
    jpeg_stdio_dest(&info, file);
    info.image_width = (JDIMENSION)picture.width;
    info.image_height = (JDIMENSION)picture.height;
    info.input_components = picture.channels;
    info.in_color_space = picture.channels == 1 ? JCS_GRAYSCALE : picture.channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, 100, TRUE);
    if (picture.progressive) jpeg_simple_progression(&info);
    jpeg_start_compress(&info, TRUE);
    uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0";
    exif[25] = (uint8_t)picture.orientation;
    if (picture.orientation) jpeg_write_marker(&info, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < picture.height; y++) {
        JSAMPROW row = (JSAMPROW)picture.rows + y * picture.width * picture.channels;
        jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    assert_int_equal(fclose(file), 0);
}
#else
void put_jpeg(const char *path, test_picture picture) {
    (void)path, (void)picture;
    skip();
}
#endif

void put_plain_png(const char *path, int width, int height, uint32_t rgb) {
    uint8_t rows[3 * 32 * 32];
    assert_true(width * height <= 32 * 32);
    for (int i = 0; i < (int)sizeof rows; i++) rows[i] = (uint8_t)(rgb >> (16 - i % 3 * 8));
    put_png(path, (test_picture){.width = width, .height = height, .rows = rows, .type = 2, .bits = 8});
}

husk_dataset *must_open(const char *path, const husk_dataset_opts *opts) {
    husk_dataset *dataset = husk_dataset_open(path, opts);
    assert_ok(status_of(dataset));
    return dataset;
}

husk_dataset_info info_of(const husk_dataset *dataset) {
    husk_dataset_info info;
    assert_ok(husk_dataset_get_info(dataset, &info));
    return info;
}

husk_status status_of(const void *result) {
    return result ? HUSK_OK : hk_failure();
}
