/* Paths through a hidden Markov model other than the single best: the n best, and random ones. */
#ifndef CM_PATHS_H
#define CM_PATHS_H

#include <stddef.h>
#include <stdint.h>

enum { CM_PATHS_PADDING = 8 }; /* a multiple of every vector width */

/* The moves into state j are entries starts[j] to starts[j + 1] - 1, by increasing source. Those
 * into the extra state n_states end the sequence, and have an entry for every state. With a
 * non-zero step_stride, the values at t * step_stride lead out of row t. */
typedef struct {
    ptrdiff_t n_states;
    const int64_t *starts, *sources;
    const double *values;
    ptrdiff_t step_stride;
} cm_moves;

/* Filtered distributions of rows first to first + n_rows - 1. In a stream's beliefs, an entry too
 * small for a double is its logarithm; otherwise it may have become 0. */
typedef struct {
    const double *rows;
    ptrdiff_t first, n_rows;
    int are_beliefs;
} cm_filtered;

/* n_paths paths over n_rows rows, one after another. */
typedef struct {
    int64_t *states;
    ptrdiff_t n_paths, n_rows;
} cm_paths;

/* Everything is a logarithm. */
typedef struct {
    cm_moves moves;
    const double *start;
    const double *matrix; /* the same moves as rows padded with -inf to CM_PATHS_PADDING, or NULL */
    void *context;
    /* The densities of n rows, valid until the next call. NULL stops the work. */
    const double *(*densities)(void *context, ptrdiff_t first, ptrdiff_t n);
    int (*interrupted)(void *context);
} cm_trellis;

typedef struct cm_paths_kernels {
    /* Draws the states of the filtered rows, given each path's state in the next row where a
     * sequence goes on. The rows lie within sequences bounds[0] to bounds[n_sequences]. A draw
     * depends only on the seed, the path and the row. Sets lost[s] if underflow may have changed
     * sequence s, which is then unfinished and must be drawn again from beliefs. */
    int (*sample)(const cm_moves *moves, const cm_filtered *filtered, const int64_t *bounds,
                  ptrdiff_t n_sequences, uint64_t seed, const cm_paths *paths, uint8_t *lost);

    /* Posteriors from beliefs. If `ended`, the last row is the sequence's last. */
    int (*smooth)(const cm_moves *moves, const cm_filtered *filtered, int ended, double *out);

    /* The best paths of each sequence, best first; those of sequence s score log_prob[s],
     * log_prob[s + stride] and so on. Where there are too few, the rest are -1 and -inf. */
    int (*n_best)(const cm_trellis *trellis, const int64_t *bounds, ptrdiff_t n_sequences,
                  const cm_paths *paths, double *log_prob, ptrdiff_t stride);

    /* Viterbi's logarithms, in place. The array is padded to CM_PATHS_PADDING. */
    void (*take_logs)(double *values, ptrdiff_t n);
} cm_paths_kernels;

#endif
