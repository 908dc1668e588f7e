/* Classifies frames of raw RGB pixels from standard input, as a camera program would from its own buffers:
 *   ffmpeg -i film.mp4 -s 640x360 -f rawvideo -pix_fmt rgb24 - | classify_frames model.husk 640 360 */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int main(int argc, char **argv) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
#endif
    int width = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
    int height = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
    size_t frame_bytes = (size_t)width * (size_t)height * 3;
    void *pixels = width > 0 && height > 0 ? malloc(frame_bytes) : NULL;
    if (!pixels) {
        fprintf(stderr, "usage: classify_frames MODEL WIDTH HEIGHT < FRAMES\n");
        return 2;
    }

    husk_classifier *classifier = husk_classifier_load(argv[1], NULL);
    husk_image frame = {.pixels = pixels, .width = width, .height = height, .format = HUSK_PIXELS_RGB};
    bool ok = classifier != NULL;
    for (long number = 0; ok && fread(pixels, frame_bytes, 1, stdin) == 1; number++) {
        const husk_classification *result = husk_classify(classifier, &frame);
        ok = result != NULL;
        if (ok) printf("frame %ld: %s %.1f%%\n", number, result->name, 100 * result->probability);
    }
    if (!ok) fprintf(stderr, "classify_frames: %s\n", husk_last_error());

    husk_classifier_free(classifier);
    free(pixels);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
