/* Draws states and observations from a hidden Markov model.
 *
 * Uniform numbers are consumed as numpy.random.RandomState consumes them when it is asked for one
 * state and then one observation at a time, so a seed gives the sequence that hmmlearn gives. */
#ifndef CM_SAMPLE_H
#define CM_SAMPLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double (*uniform)(void *state);
    double (*normal)(void *state); /* NULL to make them from uniform numbers */
    void *state;
    int has_spare; /* normal deviates come in pairs */
    double spare;
} cm_source;

/* Row r holds probabilities at starts[r] .. starts[r + 1], of which one is positive. */
typedef struct {
    const double *probabilities;
    double *cumulative; /* zeros; a row is filled in when it is first needed */
    const int64_t *starts;
    const int64_t *outcomes; /* NULL if they are the positions within the row */
} cm_choices;

enum { CM_DRAW_SYMBOL, CM_DRAW_NORMAL, CM_DRAW_DIAGONAL, CM_DRAW_POISSON, CM_DRAW_MULTINOMIAL };

/* Inversion is NumPy's binomial method up to this many trials, whatever the probability. */
enum { CM_MAX_TRIALS = 60 };

typedef struct {
    int kind;
    ptrdiff_t n_features;
    ptrdiff_t n_choices;      /* symbols, or mixture components; 0 if there is nothing to choose */
    const double *chances;    /* n_choices for each state */
    double *cumulative;       /* as in cm_choices */
    const double *parameters; /* means, rates or probabilities: n_features for each component */
    const double *factors;    /* turn normal deviates into noise: a matrix, or its diagonal */
    const int64_t *order;     /* with diagonals: the feature of each deviate, or NULL if in order */
    int64_t *components;      /* receives each row's, unless NULL */
    int64_t n_trials;
} cm_emitter;

/* Fills rows first .. end of out: doubles for Gaussians, else int64. states[0] is given. With
 * a chain the later states are drawn; without one they are given too. */
void cm_sample(const cm_choices *chain, const cm_emitter *emitter, ptrdiff_t first, ptrdiff_t end,
               cm_source *source, int64_t *states, void *out);

#endif
