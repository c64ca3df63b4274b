#include "powers.h"

#include "kernels/powers/multiply.h"

const cm_powers_kernels CM_TARGETED(cm_powers) = {multiply, is_unchanged, factors_to_agree};
