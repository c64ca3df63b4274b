#include "kmeans.h"
#include "simd/simd.h"

#include "kernels/kmeans/nearest.h"

#include "kernels/kmeans/steps.h"

const cm_kmeans_kernels CM_TARGETED(cm_kmeans) = {lay_out, nearest, screen, add_center, step};
