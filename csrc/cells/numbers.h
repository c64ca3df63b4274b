/* Columns of numbers, on their way from text to a matrix. */
#ifndef CM_CELLS_NUMBERS_H
#define CM_CELLS_NUMBERS_H

#include <stdint.h>

/* Reads cell i, which is content[offsets[i]] up to content[offsets[i + 1]], if it is up to 15
 * digits and a point, perhaps after a minus. An empty cell gives NaN. Any other gives infinity. */
void cm_short_decimals(const uint8_t *content, int64_t size, const int32_t *offsets, int64_t count,
                       double *values);

/* matrix[i * stride + k] = columns[k][rows[i]]. Every row must be within the columns. */
void cm_place_columns(const double *const *columns, int64_t n_columns, const int64_t *rows,
                      int64_t n_rows, int64_t stride, double *matrix);

#endif
