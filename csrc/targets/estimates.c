#include "estimates.h"
#include "simd/arrays.h"

#include "kernels/estimates/rows.h"

#include "kernels/estimates/column.h"
#include "kernels/estimates/gamma.h"
#include "kernels/estimates/labeled.h"

const cm_estimates_kernels CM_TARGETED(cm_estimates) = {
    values_within, largest_count,   normalize_rows, outline_row,      inverse_roots,
    exps,          describe_column, digammas,       gamma_divergence, sum_rows,
};
