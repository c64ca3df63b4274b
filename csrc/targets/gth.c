#include "gth.h"

#include "kernels/gth/band.h"
#include "kernels/gth/factor.h"
#include "kernels/gth/passage.h"

const cm_gth_kernels CM_TARGETED(cm_gth) = {factor_size, reroute,        eliminate,   collect,
                                            passage_row, eliminate_band, collect_band};
