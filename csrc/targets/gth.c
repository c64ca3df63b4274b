#include "gth.h"

#include "kernels/gth/panel.h"

const cm_gth_kernels CM_TARGETED(cm_gth) = {eliminate_panel};
