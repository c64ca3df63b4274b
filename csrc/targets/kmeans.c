#include "kmeans.h"
#include "simd/simd.h"

#include "kernels/kmeans/nearest.h"

const cm_kmeans_kernels CM_TARGETED(cm_kmeans) = {nearest};
