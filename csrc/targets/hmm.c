/* The hidden Markov model kernels, for one instruction set. Each file builds on those before it. */
#include "hmm.h"
#include "status.h"

#include "simd/products.h"
#include "simd/subnormals.h"

#include "kernels/hmm/job.h"
#include "kernels/hmm/layout.h"
#include "kernels/hmm/checks.h"
#include "kernels/hmm/wide.h"

#include "kernels/hmm/data.h"
#include "kernels/hmm/factoring.h"
#include "kernels/hmm/whitening.h"
#include "kernels/hmm/missing.h"
#include "kernels/hmm/gaussian.h"
#include "kernels/hmm/counts.h"
#include "kernels/hmm/symbols.h"
#include "kernels/hmm/emissions.h"
#include "kernels/hmm/statistics.h"

#include "kernels/hmm/transitions.h"
#include "kernels/hmm/prepare.h"
#include "kernels/hmm/advance.h"
#include "kernels/hmm/speculation.h"
#include "kernels/hmm/shifted_maxima.h"
#include "kernels/hmm/sweep.h"
#include "kernels/hmm/both_ways.h"
#include "kernels/hmm/sequences.h"

#include "kernels/hmm/score.h"
#include "kernels/hmm/lattices.h"
#include "kernels/hmm/posteriors.h"
#include "kernels/hmm/checkpoints.h"
#include "kernels/hmm/smooth.h"
#include "kernels/hmm/pruning.h"
#include "kernels/hmm/traceback.h"
#include "kernels/hmm/few_steps.h"
#include "kernels/hmm/viterbi.h"
#include "kernels/hmm/stream.h"
#include "kernels/hmm/run.h"

const cm_hmm_kernels CM_TARGETED(cm_hmm) = {workspace_size,    row_cost,           run,
                                            stream_rows,       open_stream,        log_sum_exp,
                                            are_distributions, factor_covariances, invert_factors};
