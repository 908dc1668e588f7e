/* Names the word in each second of 16-bit samples from standard input, as a program would from its
 * microphone: husk train keywords --data FOLDER --out model.husk arecord -t raw -f S16_LE -r 16000 | keywords
 * model.husk */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

enum { RATE = 16000 };

int main(int argc, char **argv) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
#endif
    if (argc != 2) {
        fprintf(stderr, "usage: keywords MODEL < SAMPLES\n");
        return 2;
    }
    static int16_t samples[RATE];
    husk_sound sound = {.samples = samples, .frames = RATE, .rate = RATE, .is_pcm16 = true};
    husk_classifier *classifier = husk_classifier_load(argv[1], NULL);
    bool ok = classifier != NULL;
    for (long second = 0; ok && fread(samples, sizeof samples, 1, stdin) == 1; second++) {
        const husk_classification *result = husk_classify_sound(classifier, &sound);
        ok = result != NULL;
        if (ok) printf("second %ld: %s %.1f%%\n", second, result->name, 100 * result->probability);
    }
    if (!ok) fprintf(stderr, "keywords: %s\n", husk_last_error());

    husk_classifier_free(classifier);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
