/* Reads the caller's observations, whatever their type, strides and alignment. */

#define EACH_TYPE(X) X(CM_FLOAT64, double) X(CM_FLOAT32, float) EACH_INTEGER_TYPE(X)
#define EACH_INTEGER_TYPE(X)                                                                       \
    X(CM_INT64, int64_t)                                                                           \
    X(CM_INT32, int32_t)                                                                           \
    X(CM_INT16, int16_t)                                                                           \
    X(CM_INT8, int8_t)                                                                             \
    X(CM_UINT64, uint64_t)                                                                         \
    X(CM_UINT32, uint32_t)                                                                         \
    X(CM_UINT16, uint16_t)                                                                         \
    X(CM_UINT8, uint8_t)

/* Lines of a tile are worked on two vectors at a time, so their tails are kept defined. */
CM_INLINE ptrdiff_t tile_span(ptrdiff_t n) { return (n + 2 * W - 1) / (2 * W) * (2 * W); }

static void read_column(const cm_data *data, ptrdiff_t row, ptrdiff_t n, ptrdiff_t column,
                        double *line) {
    const char *at = data->base + row * data->row_stride + column * data->column_stride;
    ptrdiff_t stride = data->row_stride;
#define READ_LINE(type, step)                                                                      \
    for (ptrdiff_t t = 0; t < n; t++) {                                                            \
        type value;                                                                                \
        memcpy(&value, at + t * (step), sizeof value);                                             \
        line[t] = (double)value;                                                                   \
    }
/* The compiler vectorises the loop where it knows that the values are adjacent. */
#define READ_COLUMN(code, type)                                                                    \
    case code:                                                                                     \
        if (stride == sizeof(type)) {                                                              \
            READ_LINE(type, (ptrdiff_t)sizeof(type))                                               \
        } else {                                                                                   \
            READ_LINE(type, stride)                                                                \
        }                                                                                          \
        break;
    switch (data->type) { EACH_TYPE(READ_COLUMN) }
}

/* Whether each row is an aligned array of doubles. */
CM_INLINE int is_plain(const cm_data *data) {
    return data->type == CM_FLOAT64 && data->column_stride == sizeof(double) &&
           ((uintptr_t)data->base | (uintptr_t)data->row_stride) % sizeof(double) == 0;
}

/* A finite number less itself has no bit set, and any other is NaN. */
CM_INLINE vec mark_unless_finite(vec marks, vec x) { return v_or(marks, v_sub(x, x)); }
CM_INLINE int is_unmarked(vec marks) { return m_bits(v_eq(marks, v_zero())) == ALL_LANES; }

/* Reads n <= TILE rows into one line per column. Returns whether all are finite. */
static int read_tile(const cm_data *data, ptrdiff_t row, ptrdiff_t n, double *lines) {
    ptrdiff_t square_rows = 0, square_columns = 0, span = tile_span(n);
    vec marks = v_zero();
    if (is_plain(data)) {
        square_rows = n / W * W, square_columns = data->columns / W * W;
        ptrdiff_t stride = data->row_stride / (ptrdiff_t)sizeof(double);
        const double *first = (const double *)data->base + row * stride;
        for (ptrdiff_t t = 0; t < square_rows; t += W)
            for (ptrdiff_t d = 0; d < square_columns; d += W) {
                vec square[W];
                CM_UNROLL
                for (int i = 0; i < W; i++) {
                    square[i] = load_once(first + (t + i) * stride + d);
                    marks = mark_unless_finite(marks, square[i]);
                }
                store_square(square, lines + d * PITCH + t, PITCH);
            }
    }
    for (ptrdiff_t d = square_rows == span ? square_columns : 0; d < data->columns; d++) {
        ptrdiff_t done = d < square_columns ? square_rows : 0;
        double *line = lines + d * PITCH;
        if (done < n) read_column(data, row + done, n - done, d, line + done);
        fill(line + n, span - n, 0);
        for (ptrdiff_t t = done; data->type <= CM_FLOAT32 && t < n; t += W)
            marks = mark_unless_finite(marks, v_load(line + t));
    }
    return is_unmarked(marks);
}

/* A missing symbol becomes n_symbols. */
static int read_real_symbols(const cm_data *data, ptrdiff_t row, ptrdiff_t n, int32_t n_symbols,
                             int32_t *symbols) {
    const vec rounder = v_set(0x1p52), missing = v_set(n_symbols);
    int valid = ALL_LANES;
    for (ptrdiff_t first = 0; first < n; first += TILE) {
        ptrdiff_t count = smaller(TILE, n - first);
        double line[TILE + W];
        read_column(data, row + first, count, 0, line);
        v_store(line + count, v_zero());
        for (ptrdiff_t t = 0; t < count; t += W) {
            vec value = v_load(line + t);
            vmask known = v_eq(value, value);
            vec x = v_select(known, value, v_zero()), whole = v_sub(v_add(x, rounder), rounder);
            valid &= m_bits(v_le(v_zero(), x)) & m_bits(v_lt(x, missing)) & m_bits(v_eq(whole, x));
            /* This sum has the symbol in its low bits. */
            v_store(line + t, v_add(v_select(known, x, missing), rounder));
        }
        for (ptrdiff_t t = 0; t < count; t++) symbols[first + t] = (int32_t)bits_of(line[t]);
    }
    return valid == ALL_LANES ? CM_OK : CM_BAD_ARGUMENT;
}

/* Integers are checked together: one out of range sets the top bit of it or of the room above it.
 */
#define READ_SYMBOLS(code, type)                                                                   \
    case code:                                                                                     \
        for (ptrdiff_t t = 0; t < n; t++) {                                                        \
            type value;                                                                            \
            memcpy(&value, at + t * (packed ? (ptrdiff_t)sizeof value : stride), sizeof value);    \
            if (sizeof value == 8) {                                                               \
                long_signs |= (uint64_t)value | ((uint64_t)n_symbols - 1 - (uint64_t)value);       \
                symbols[t] = (int32_t)value;                                                       \
            } else {                                                                               \
                signs |= (int32_t)((uint32_t)value | ((uint32_t)n_symbols - 1 - (uint32_t)value)); \
                symbols[t] = (int32_t)value;                                                       \
            }                                                                                      \
        }                                                                                          \
        break;

CM_INLINE int read_symbols_as(int packed, const cm_data *data, ptrdiff_t row, ptrdiff_t n,
                              int32_t n_symbols, int32_t *symbols) {
    const char *at = data->base + row * data->row_stride;
    ptrdiff_t stride = data->row_stride;
    int32_t signs = 0;
    uint64_t long_signs = 0;
    switch (data->type) {
        EACH_INTEGER_TYPE(READ_SYMBOLS)
    default:
        return read_real_symbols(data, row, n, n_symbols, symbols);
    }
    return signs < 0 || long_signs >> 63 ? CM_BAD_ARGUMENT : CM_OK;
}

/* The compiler vectorises the loops once it knows that the values are adjacent. */
CM_NOINLINE int read_symbols(const cm_data *data, ptrdiff_t row, ptrdiff_t n, int32_t n_symbols,
                             int32_t *symbols) {
#define TYPE_SIZE(code, type) sizeof(type),
    static const ptrdiff_t sizes[] = {EACH_TYPE(TYPE_SIZE)};
    if (data->row_stride == sizes[data->type])
        return read_symbols_as(1, data, row, n, n_symbols, symbols);
    return read_symbols_as(0, data, row, n, n_symbols, symbols);
}

/* Reads a tile of features. Missing ones become 0 in x, and are noted in present and absent. */
static int read_features(worker *w, const cm_data *data, ptrdiff_t row, ptrdiff_t n) {
    const ptrdiff_t span = tile_span(n), width = data->columns;
    double *x = w->x, *present = w->present;
    w->any_absent = !read_tile(data, row, n, x);
    if (!w->any_absent) return CM_OK;

    vec marks = v_zero();
    w->incomplete_rows = 0, w->empty_rows = UINT64_MAX;
    for (ptrdiff_t d = 0; d < width; d++, x += PITCH, present += PITCH) {
        uint64_t absent = 0;
        for (ptrdiff_t t = span - W; t >= 0; t -= W) {
            vec value = v_load(x + t);
            vmask known = v_eq(value, value);
            value = v_select(known, value, v_zero());
            v_store(x + t, value);
            v_store(present + t, v_select(known, v_set(1.0), v_zero()));
            marks = mark_unless_finite(marks, value);
            absent = absent << W | (uint64_t)(m_bits(known) ^ ALL_LANES);
        }
        w->absent[d] = absent, w->incomplete_rows |= absent, w->empty_rows &= absent;
    }
    return is_unmarked(marks) ? CM_OK : CM_BAD_ARGUMENT;
}
