/* The kernels for n-best and random paths, for one instruction set. */
#include <stdlib.h>

#include "paths.h"
#include "status.h"

#include "simd/arrays.h"

#include "kernels/paths/backward.h"
#include "kernels/paths/maxima.h"
#include "kernels/paths/detours.h"
#include "kernels/paths/ranking.h"

const cm_paths_kernels CM_TARGETED(cm_paths) = {sample, smooth, n_best, take_library_logs};
