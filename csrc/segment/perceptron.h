/* Learns corrections to the lattice's weights with an averaged, large-margin perceptron. */
#ifndef CM_SEGMENT_PERCEPTRON_H
#define CM_SEGMENT_PERCEPTRON_H

#include "lattice.h"

typedef struct {
    const int32_t *features; /* feature_count rows of the weights for each unit; row 0 stays zero */
    const float *rates;      /* the size of each feature's updates */
    const uint8_t *states;   /* the right state after each unit */
    const uint8_t *forced;
    const float *sharing; /* 8 x 8: how far each state's weight moves with each state's error */
    int feature_count;
    float margin; /* what a wrong word end gains in training, in nats */
} cm_seg_examples;

/* Decodes each sentence, given as units [first, end), and updates the weights where it errs.
 * `remaining` is the share of training still to come, and falls by `tick` a sentence. It weighs the
 * updates in `averages`, which ends as the mean of the weights over time. */
int cm_seg_learn(const cm_seg_examples *examples, const int64_t *firsts, const int64_t *ends,
                 ptrdiff_t sentences, double remaining, double tick, float *weights,
                 float *averages);

#endif
