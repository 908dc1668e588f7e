#include "train/tasks/average_precision.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { THRESHOLDS = 10, RECALLS = 101 };
typedef enum verdict { FALSE_ALARM, HIT, IN_CROWD } verdict;

typedef struct judged {
    int64_t order;
    int label;
    float score;
    uint8_t verdicts[THRESHOLDS];
} judged;

static bool is_box(const float *box) {
    return box[HK_RIGHT] > box[HK_LEFT] && box[HK_BOTTOM] > box[HK_TOP];
}

static double area_of(const float *box) {
    return ((double)box[HK_RIGHT] - box[HK_LEFT]) * ((double)box[HK_BOTTOM] - box[HK_TOP]);
}

/* Against a crowd, it is the share of the found box that lies within. */
static double overlap_of(const float *found, const float *truth) {
    double shared = 1;
    for (int axis = 0; axis < 2; axis++)
        shared *= fmax(fmin((double)found[HK_RIGHT + axis], truth[HK_RIGHT + axis]) -
                           fmax((double)found[HK_LEFT + axis], truth[HK_LEFT + axis]),
                       0);
    return shared / (area_of(found) + (truth[HK_BOX_CROWD] != 0 ? 0 : area_of(truth) - shared));
}

/* A found box takes the free true box that it overlaps most. A crowd takes any number, but only those left.
 */
static void judge(const float *found, const float *truths, int64_t count, uint16_t *taken, judged *result) {
    double best[THRESHOLDS];
    int64_t match[THRESHOLDS];
    for (int t = 0; t < THRESHOLDS; t++) {
        best[t] = 0.5 + 0.05 * t;
        match[t] = -1;
    }
    for (int64_t i = 0; i < count; i++) {
        const float *truth = truths + i * HK_BOX_COLUMNS;
        if (!is_box(truth) || truth[HK_BOX_CLASS] != found[HK_BOX_CLASS]) continue;
        double overlap = overlap_of(found, truth);
        for (int t = 0; t < THRESHOLDS && overlap >= 0.5 + 0.05 * t; t++) {
            if (truth[HK_BOX_CROWD] != 0) {
                result->verdicts[t] = IN_CROWD;
            } else if (!(taken[i] >> t & 1) && overlap >= best[t]) {
                best[t] = overlap;
                match[t] = i;
            }
        }
    }
    for (int t = 0; t < THRESHOLDS; t++) {
        if (match[t] < 0) continue;
        taken[match[t]] |= (uint16_t)(1 << t);
        result->verdicts[t] = HIT;
    }
}

static int compare_judged(const void *a, const void *b) {
    const judged *first = a, *second = b;
    if (first->label != second->label) return first->label - second->label;
    if (first->score != second->score) return first->score > second->score ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

/* The mean, over the recalls, of the best precision at that recall or a higher one. */
static double precision_at(const judged *boxes, int64_t count, int64_t labelled, int threshold) {
    double best[RECALLS] = {0}, sum = 0;
    int64_t hits = 0, counted = 0;
    for (int64_t i = 0, level = 0; i < count; i++) {
        counted += boxes[i].verdicts[threshold] != IN_CROWD;
        if (boxes[i].verdicts[threshold] != HIT) continue;
        double recall = (double)++hits / (double)labelled;
        while (level + 1 < RECALLS && (double)(level + 1) * 0.01 <= recall) level++;
        best[level] = fmax(best[level], (double)hits / (double)counted);
    }
    double beyond = 0;
    for (int level = RECALLS - 1; level >= 0; level--) sum += beyond = fmax(beyond, best[level]);
    return sum / RECALLS;
}

static void summarize(const judged *boxes, int64_t count, int classes, hk_class_precision *results) {
    for (int64_t label = 0, start = 0, end = 0; label < classes; label++, start = end) {
        while (end < count && boxes[end].label == label) end++;
        hk_class_precision *result = &results[label];
        if (result->labelled == 0) result->at_50 = result->mean = NAN;
        for (int t = 0; result->labelled > 0 && t < THRESHOLDS; t++) {
            double precision = precision_at(boxes + start, end - start, result->labelled, t);
            if (t == 0) result->at_50 = precision;
            result->mean += precision / THRESHOLDS;
        }
    }
}

husk_status hk_average_precision(hk_box_lists found, hk_box_lists labelled, int64_t pictures, int classes,
                                 hk_class_precision *results) {
    judged *boxes = hk_alloc((size_t)(pictures * found.count), sizeof *boxes);
    uint16_t *taken = boxes ? hk_alloc((size_t)labelled.count, sizeof *taken) : NULL;
    int64_t count = 0;
    memset(results, 0, (size_t)classes * sizeof *results);
    for (int64_t picture = 0; taken && picture < pictures; picture++) {
        const float *truths = labelled.rows + picture * labelled.count * HK_BOX_COLUMNS;
        for (int64_t i = 0; i < labelled.count; i++) {
            const float *truth = truths + i * HK_BOX_COLUMNS;
            results[(int)truth[HK_BOX_CLASS]].labelled += is_box(truth) && truth[HK_BOX_CROWD] == 0;
            taken[i] = 0;
        }
        for (int64_t i = picture * found.count; i < (picture + 1) * found.count; i++) {
            const float *box = found.rows + i * HK_BOX_COLUMNS;
            if (!is_box(box)) continue;
            boxes[count] = (judged){.order = i, .label = (int)box[HK_BOX_CLASS], .score = box[HK_BOX_SCORE]};
            judge(box, truths, labelled.count, taken, &boxes[count++]);
        }
    }
    if (taken) {
        qsort(boxes, (size_t)count, sizeof *boxes, compare_judged);
        summarize(boxes, count, classes, results);
    }
    husk_status status = taken ? HUSK_OK : HUSK_ERR_MEMORY;
    free(boxes);
    free(taken);
    return status;
}
