#include "perceptron.h"

#include "status.h"
#include "viterbi.h"

enum { LOOK_AHEAD = 8 };

static void weigh_sentence(const cm_seg_examples *examples, const float *weights, ptrdiff_t first,
                           cm_seg_lattice *lattice) {
    int width = examples->feature_count;
    const float margins[2][CM_SEG_STATES] = {{0, 1, 0, 1, 0, 1, 0, 1}, {1, 0, 1, 0, 1, 0, 1, 0}};
    for (ptrdiff_t i = 0; i < lattice->count; i++) {
        const int32_t *rows = examples->features + (first + i) * width;
        /* The last feature is the bigram, whose rows are too many to stay in the cache. */
        if (i + LOOK_AHEAD < lattice->count)
            CM_PREFETCH(weights + (ptrdiff_t)rows[(LOOK_AHEAD + 1) * width - 1] * CM_SEG_STATES);
        float sum[CM_SEG_STATES];
        for (int s = 0; s < CM_SEG_STATES; s++)
            sum[s] = examples->margin * margins[examples->states[first + i] & 1][s];
        for (int f = 0; f < width; f++)
            for (int s = 0; s < CM_SEG_STATES; s++)
                sum[s] += weights[(ptrdiff_t)rows[f] * CM_SEG_STATES + s];
        for (int s = 0; s < CM_SEG_STATES; s++) {
            float weight = sum[s] * CM_SEG_NAT;
            weight = weight < INT16_MAX ? weight : INT16_MAX;
            lattice->nodes[i].of[s] = (int16_t)(weight > INT16_MIN ? weight : INT16_MIN);
        }
        lattice->edges[i] = cm_seg_no_weights;
        lattice->forced[i] = examples->forced[first + i];
    }
}

static void correct_unit(const cm_seg_examples *examples, ptrdiff_t unit, int guess,
                         float remaining, float *weights, float *averages) {
    const float *right = examples->sharing + CM_SEG_STATES * (examples->states[unit] & 7);
    const float *wrong = examples->sharing + CM_SEG_STATES * guess;
    for (int f = 0; f < examples->feature_count; f++) {
        ptrdiff_t row = examples->features[unit * examples->feature_count + f];
        for (int s = 0; row && s < CM_SEG_STATES; s++) {
            float update = examples->rates[f] * (right[s] - wrong[s]);
            weights[row * CM_SEG_STATES + s] += update;
            averages[row * CM_SEG_STATES + s] += remaining * update;
        }
    }
}

int cm_seg_learn(const cm_seg_examples *examples, const int64_t *firsts, const int64_t *ends,
                 ptrdiff_t sentences, double remaining, double tick, float *weights,
                 float *averages) {
    int64_t longest = 0;
    for (ptrdiff_t n = 0; n < sentences; n++)
        if (ends[n] - firsts[n] > longest) longest = ends[n] - firsts[n];
    cm_seg_lattice lattice;
    if (cm_seg_open_lattice((ptrdiff_t)longest, 0, &lattice) != CM_OK) return CM_NO_MEMORY;
    for (ptrdiff_t n = 0; n < sentences; n++, remaining -= tick) {
        ptrdiff_t first = (ptrdiff_t)firsts[n];
        lattice.count = (ptrdiff_t)ends[n] - first;
        weigh_sentence(examples, weights, first, &lattice);
        cm_seg_viterbi(NULL, NULL, &lattice);
        for (ptrdiff_t i = 0; i < lattice.count; i++)
            if (lattice.path[i] != examples->states[first + i])
                correct_unit(examples, first + i, lattice.path[i], (float)remaining, weights,
                             averages);
    }
    cm_seg_close_lattice(&lattice);
    return CM_OK;
}
