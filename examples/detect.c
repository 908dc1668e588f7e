/* Lists the objects in a picture, and draws them:
 *   husk train detector --data FOLDER --out model.husk
 *   detect model.husk PICTURE DRAWN.png */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: detect MODEL PICTURE DRAWN.png\n");
        return 2;
    }
    husk_detector *detector = husk_detector_load(argv[1], NULL);
    husk_image *image = detector ? husk_image_load(argv[2]) : NULL;
    const husk_detections *found = husk_detect(detector, image);
    bool ok = husk_detections_draw(found, image, argv[3]) == HUSK_OK;
    if (ok) printf("%d objects\n", found->count);
    for (int i = 0; ok && i < found->count; i++) {
        const husk_box *box = &found->boxes[i];
        printf("%s %.0f%% at %.0f, %.0f, size %.0f x %.0f\n", box->name, 100 * box->score, box->x, box->y,
               box->width, box->height);
    }
    if (!ok) fprintf(stderr, "detect: %s\n", husk_last_error());

    husk_image_free(image);
    husk_detector_free(detector);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
