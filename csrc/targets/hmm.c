#include "hmm.h"

#include "simd/elementary.h"

const cm_hmm_kernels CM_TARGETED(cm_hmm) = {W};
