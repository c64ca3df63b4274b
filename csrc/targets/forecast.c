/* The forecast kernels, for one instruction set. */
#include <stdlib.h>

#include "forecast.h"
#include "status.h"

#include "simd/products.h"
#include "simd/subnormals.h"

#include "kernels/forecast/ahead.h"

const cm_forecast_kernels CM_TARGETED(cm_forecast) = {propagate, mix};
