/* The state of one call: what is prepared once, and what each of two workers owns. */

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure) return failure;                                                               \
    } while (0)

enum { FORWARD, BACKWARD };

/* How a row of a lattice holds its numbers. */
typedef enum {
    SCALED, /* probabilities with one scale per row: fast, but may underflow */
    WIDE,   /* mantissas, then base-2 exponents: log-sum-exp, which cannot */
    LOGS    /* natural logarithms, for Viterbi */
} form;

/* Densities are evaluated for TILE rows at once, with time across the lanes. */
#define TILE 64
#define PITCH (TILE + 8) /* not a power of two, so that lines spread over the cache sets */
#define STREAMS 4        /* independent recursions advanced together */
#define FACTORIALS 256

/* Rows whose largest entry is below this have lost too much to be trusted. */
#define SMALLEST_SAFE 0x1p-900

#define RESCALE_PERIOD 8
#define REPAIR_STRIDE (2 * RESCALE_PERIOD)
#define SHORTEST_SPECULATION (4 * REPAIR_STRIDE)

/* A transition matrix for one direction. A tile holds the weights from one source state to W
 * neighbouring destinations. Vector v of the destinations owns tiles starts[v] to starts[v + 1]
 * - 1. A dense matrix has every tile. */
typedef struct {
    int dense;
    ptrdiff_t *starts;
    int32_t *sources;
    double *values, *mantissas, *exponents;
    /* A left-to-right matrix is also kept as its diagonals, if it has at most MOST_BANDS. Each
     * vector of destinations has a vector for each, and then one that gives the padding lanes a
     * value. */
    int n_bands;
    double *bands;
} tiles;

#define MOST_BANDS 3
#define BANDS_PITCH ((MOST_BANDS + 1) * W)

/* The number mantissa * 2^exponent * e^logs, built up without taking logarithms. */
typedef struct {
    double mantissa, exponent, logs;
} tally;

/* Consecutive rows of one sequence within a block. */
typedef struct {
    ptrdiff_t sequence, first, count;
    const double *entry[2]; /* the lattice rows that each direction starts from */
    tally scale;            /* of the last lattice row reached */
    double log_prob;
    int failed;
} segment;

/* Parts of one array, which is cleared and merged as a whole. */
typedef struct {
    double *all;
    ptrdiff_t size;
    double *start;
    double *pairs;      /* by forward tile, still to be multiplied by the transitions */
    double *wide_pairs; /* by forward tile, complete */
    double *occupancy, *observed, *first, *second;
} sums;

/* What decides whether Viterbi's rows would round alike at other scores. */
typedef struct {
    double least, most; /* of the finite scores; `most` also after their emissions */
    int round_alike;
} survey;

/* Where a block's emission rows are: in a table of all symbols, or one after another. */
typedef struct {
    const double *rows;
    const int32_t *index; /* defined for W rows past the block */
} emitted;

CM_INLINE const double *emission_row(emitted e, ptrdiff_t size, ptrdiff_t t) {
    return e.rows + e.index[t] * size;
}

typedef struct job job;

typedef struct {
    const job *job;
    tiles matrix[2];

    /* The block in hand. Emissions are divided by e^shift; a lattice row excludes its emission. */
    ptrdiff_t first_row, n_rows;
    emitted emitted;
    double *emissions, *shifts;
    int32_t *symbols, *in_order;
    int has_shifts; /* otherwise they are all 0 */
    double *lattice[2], *gains[2], *per_row;

    /* The tile in hand: one line of PITCH per feature, component or state. */
    double *x, *present, *deviations, *weighted, *component_logs, *logs, *posteriors;
    int any_absent;
    /* If so, a bit for each row: of those that lack each feature, any feature and all features. */
    uint64_t *absent, incomplete_rows, empty_rows;

    /* For missing features of Gaussians. */
    double *shares, *precisions, *solver, *solved, *columns;
    int32_t *missing, *n_missing, *gap_rows;
    int n_lone_gaps, n_gap_rows, is_ready_for_gaps;

    double *scratch, *per_state, *guessed, *pair_rows, *checkpoints, *carry[2];
    ptrdiff_t *cursors;
    int32_t *survivors;
    sums sums;

    double effort;         /* operations since the host was last polled */
    int skips_rows;        /* of the lattice, a sweep keeps only the rescaled rows and the last */
    int patience, waiting; /* how long speculation rests after it failed */
} worker;

struct job {
    cm_problem problem;
    cm_results results;
    ptrdiff_t n_states, padded, vectors, n_components, max_tiles;
    ptrdiff_t total_rows, longest, capacity;
    double row_cost;

    form first_form; /* WIDE from the start if the weights could overflow the scaled form */
    int has_wide;
    int goes_both_ways; /* the scaled form reads the matrix in place */
    int tries_products; /* so does Viterbi, until a path is in doubt */
    enum {
        GUESS_CHECKPOINTS,
        SWEEP_CHECKPOINTS,
        GO_WIDE
    } caution;                           /* for smoothing long sequences */
    double *entries[3][2];               /* the start and end weights, by form and direction */
    double *log_columns;                 /* Viterbi: row j holds the log weights into state j */
    double largest_log_weight;           /* Viterbi: or 0 if that is larger */
    double *log_transitions;             /* pruned Viterbi: beside the CSR entries */
    double *tables[3], *table_shifts[3]; /* emission rows by form and symbol, or NULL */
    int is_shifted[3];
    double *constants, *coefficients, *negated_rates, *log_factorials;

    segment *segments;
    int64_t *guesses; /* Viterbi, by block: the state that its trace assumed at its end */
    survey *surveys;  /* likewise, for the blocks that the second worker decoded */
    int n_workers;
    worker workers[2];
};

CM_INLINE ptrdiff_t row_size(const job *job, form form) {
    return form == WIDE ? 2 * job->padded : job->padded;
}

CM_INLINE void copy_row(const job *job, form form, const double *row, double *out) {
    for (ptrdiff_t i = 0; i < row_size(job, form); i += W) v_store(out + i, v_load(row + i));
}

CM_INLINE int is_per_step(const job *job) { return job->problem.chain.step_stride != 0; }

CM_INLINE int is_pruned(const cm_problem *problem) {
    return problem->task == CM_VITERBI &&
           (problem->beam < INFINITY ||
            (problem->top_k > 0 && problem->top_k < problem->chain.n_states));
}

static const tally TALLY_ONE = {1, 0, 0};

/* `factor` is positive and between 2^-1000 and 2^1000. */
CM_INLINE void tally_multiply(tally *t, double factor) {
    uint64_t bits = bits_of(t->mantissa * factor);
    t->exponent += (double)((int)(bits >> 52) - 1023);
    t->mantissa = from_bits((bits & 0x000fffffffffffff) | 0x3ff0000000000000);
}

CM_INLINE void tally_combine(tally *t, tally other) {
    tally_multiply(t, other.mantissa);
    t->exponent += other.exponent;
    t->logs += other.logs;
}

CM_INLINE double tally_log(tally t) { return log(t.mantissa) + t.exponent * LN2 + t.logs; }

/* Asks the host about Ctrl-C after roughly every ten milliseconds of work. */
static int poll_host(worker *w, ptrdiff_t rows) {
    const cm_host *host = &w->job->problem.host;
    w->effort += (double)rows * w->job->row_cost;
    if (w->effort < 2e8 || !host->interrupted) return CM_OK;
    w->effort = 0;
    return host->interrupted(host->context) ? CM_INTERRUPTED : CM_OK;
}
