#include "index/code_recall.h"

#include <math.h>
#include <stdlib.h>

static const size_t measured_ks[LDX_MEASURED_KS] = {1, 10, 100};

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Where the codes cannot tell two rows apart, the wrong one comes first. */
static int compare_estimates(const void *a, const void *b) {
    const ldx_coded_row *left = a, *right = b;
    int order = compare_floats(&left->estimate, &right->estimate);
    return order ? order : compare_floats(&right->distance, &left->distance);
}

void ldx_code_recall_add_trial(ldx_code_recall *recall, size_t trials, ldx_coded_row *rows,
                               size_t count) {
    float distances[LDX_TRIAL_NEIGHBOURS];
    for (size_t row = 0; row < count; row++)
        distances[row] = rows[row].distance;
    qsort(distances, count, sizeof *distances, compare_floats);
    qsort(rows, count, sizeof *rows, compare_estimates);
    for (size_t at = 0; at < LDX_MEASURED_KS; at++) {
        size_t k = LDX_MIN(measured_ks[at], count), right = 0;
        for (size_t row = 0; row < k; row++)
            right += rows[row].distance <= distances[k - 1];
        recall->at[at] += (k > 0 ? (double)right / (double)k : 1) / (double)trials;
    }
}

/* One hit for each trial is too few to go by alone. */
double ldx_code_recall_at(const ldx_code_recall *recall, uint64_t k) {
    if (k < measured_ks[1])
        return fmin((recall->at[0] + 2 * recall->at[1]) / 3, recall->at[1]);
    return recall->at[1];
}

/* In thousandths. */
ldx_status ldx_code_recall_write(ldx_context *ctx, const ldx_code_recall *recall, json_t **notes) {
    if (!*notes)
        *notes = json_object();
    return ldx_json_set(ctx, *notes, "recall",
                        json_pack("[iii]", (int)lround(1000 * recall->at[0]),
                                  (int)lround(1000 * recall->at[1]),
                                  (int)lround(1000 * recall->at[2])));
}

/* In format 1, ten search widths follow each figure. */
void ldx_code_recall_read(const json_t *notes, ldx_code_recall *recall) {
    const json_t *figures = json_object_get(notes, "recall");
    size_t step = json_array_size(figures) / LDX_MEASURED_KS;
    for (size_t at = 0; step > 0 && at < LDX_MEASURED_KS; at++)
        recall->at[at] = fmin(json_number_value(json_array_get(figures, at * step)) / 1000, 1);
}
