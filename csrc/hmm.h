/* The hidden Markov model kernels: one problem description, one entry point. */
#ifndef CM_HMM_H
#define CM_HMM_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    CM_FLOAT64,
    CM_FLOAT32,
    CM_INT64,
    CM_INT32,
    CM_INT16,
    CM_INT8,
    CM_UINT64,
    CM_UINT32,
    CM_UINT16,
    CM_UINT8
} cm_type;

/* A table of observations, read in place. Strides are in bytes; NaN is a missing value. */
typedef struct {
    const char *base;
    ptrdiff_t rows, columns, row_stride, column_stride;
    cm_type type;
} cm_data;

typedef enum {
    CM_GIVEN,      /* the data are log densities, one column per state */
    CM_TABLE,      /* parameters: states x symbols */
    CM_DIAGONAL,   /* parameters: means; whitening: 1 / standard deviations */
    CM_FULL,       /* parameters: means; whitening: from factor_covariances */
    CM_POISSON,    /* parameters: rates */
    CM_MULTINOMIAL /* parameters: probabilities */
} cm_family;

/* n_states * n_mix components of `width` features or symbols. The last two may be NULL. */
typedef struct {
    cm_family family;
    ptrdiff_t n_mix, width;
    const double *parameters, *whitening, *log_weights, *centers;
} cm_density;

/* Transitions are row-major, or CSR without duplicates when row_starts is set. With a non-zero
 * step_stride, the dense matrix at t * step_stride leads from row t to row t + 1. */
typedef struct {
    ptrdiff_t n_states;
    const double *start, *end; /* end may be NULL */
    const double *transitions;
    ptrdiff_t step_stride;
    const int64_t *row_starts, *columns;
} cm_hidden_chain;

/* What the caller lends to long work. Either function may be NULL. */
typedef struct {
    void *context;
    int (*interrupted)(void *context);
    /* Runs task(first) and task(second), at the same time if it likes. */
    void (*run_both)(void *context, void (*task)(void *), void *first, void *second);
} cm_host;

typedef enum {
    CM_SCORE,      /* log_prob */
    CM_FILTER,     /* log_prob; if set, rows = P(state | past) and running = log P(past) */
    CM_FORWARD,    /* log_prob; rows = log alpha */
    CM_BACKWARD,   /* log_prob; rows = log beta */
    CM_SMOOTH,     /* log_prob; rows = posteriors, if set */
    CM_EXPECT,     /* as CM_SMOOTH, with the counts and statistics */
    CM_VITERBI,    /* log_prob and states */
    CM_DENSITIES,  /* rows = log densities */
    CM_STATISTICS, /* the statistics of the weights in `posteriors` */
    CM_STREAM      /* prepares the workspace for stream_rows and open_stream */
} cm_task;

/* Sequence s is rows bounds[s] to bounds[s + 1] - 1. Per-row arrays are indexed like the data. */
typedef struct {
    cm_task task;
    cm_hidden_chain chain;
    cm_density density;
    cm_data data;
    ptrdiff_t n_sequences;
    const int64_t *bounds;
    const int64_t *labels;    /* per row, -1 for any state; or NULL */
    const double *weights;    /* per sequence, scaling posteriors and sums; or NULL */
    const double *posteriors; /* CM_STATISTICS only */
    double beam;              /* CM_VITERBI only; INFINITY keeps every state */
    ptrdiff_t top_k;          /* CM_VITERBI only; 0 keeps every state */
    /* The rows of the transitions and of a table are known to be distributions, and the factors of
     * covariances to be finite. */
    int stochastic;
    cm_host host;
    size_t workspace_limit; /* bytes; 0 if the caller has asked workspace_size */
} cm_problem;

/* Counts and statistics are overwritten. Transition counts have the layout of the transitions;
 * start_counts and transition_counts may be NULL. */
typedef struct {
    double *log_prob, *rows, *running;
    int64_t *states;
    double *start_counts, *transition_counts;
    double *occupancy, *observed, *first, *second;
} cm_results;

/* Takes in one row of log densities, as stream_rows would, and writes its log-likelihood. */
typedef int cm_stream_update(void *prepared, const double *log_densities, const double *previous,
                             double *belief, double *log_prob);

typedef struct {
    void *prepared;
    cm_stream_update *update;
    /* The same with logarithms in place of beliefs. `filtered` is NULL or gets the probabilities.
     */
    int (*update_logs)(void *prepared, const double *log_densities, const double *previous,
                       double *log_filtered, double *filtered, double *log_prob);
} cm_stream;

/* An asymmetric matrix has a definite lower triangle, but its upper one is not quite the same. */
typedef enum { CM_INDEFINITE, CM_ASYMMETRIC, CM_DEFINITE } cm_definiteness;

typedef struct cm_hmm_kernels {
    /* Bytes that run needs, at any alignment. Reads only sizes, bounds and row_starts. */
    size_t (*workspace_size)(const cm_problem *problem);

    /* Roughly the arithmetic operations per row. The same on every instruction set. */
    double (*row_cost)(const cm_problem *problem);

    /* Checks every value before it is used: CM_BAD_ARGUMENT. CM_IMPOSSIBLE means that all results
     * are complete but for the sequences whose log_prob is -inf. CM_NO_MEMORY means that the
     * workspace's limit is too low. */
    int (*run)(const cm_problem *problem, void *workspace, const cm_results *results);

    /* Takes in rows, after run(CM_STREAM) on the same workspace and with its arrays still alive.
     * Writes each row's belief: P(state | rows so far), or the logarithm of one below about 1e-307.
     * `previous` is the last belief, or NULL at the start. With a non-zero step_stride, `matrices`
     * lead into each row. The log-likelihood is added to log_prob. Nothing is written for a row
     * that fails. */
    int (*stream_rows)(void *workspace, const cm_data *rows, const double *matrices,
                       const double *previous, double *beliefs, double *log_prob);

    /* The quickest way to single rows, for a stream of given densities and one matrix. */
    cm_stream (*open_stream)(void *workspace);

    double (*log_sum_exp)(const double *values, ptrdiff_t n);

    /* Whether each row is non-negative and sums to 1 within the tolerance. */
    int (*are_distributions)(const double *values, ptrdiff_t rows, ptrdiff_t width,
                             double tolerance);

    /* The factors of `count` n x n matrices, from their lower triangles; see
     * kernels/hmm/whitening.h. Returns the worst that it found. `work` holds (n + 16) * (n + 16)
     * doubles, here and below. */
    cm_definiteness (*factor_covariances)(const double *matrices, ptrdiff_t count, ptrdiff_t n,
                                          double *work, double *out);

    /* The inverse Cholesky factors, from those factors. */
    void (*invert_factors)(const double *factors, ptrdiff_t count, ptrdiff_t n, double *work,
                           double *out);
} cm_hmm_kernels;

#endif
