/* Finds the rows and cells of CSV text whose lines end in line feeds.
 *
 * A cell is quoted if it starts with a quotation mark, perhaps after spaces. It then ends at the
 * next mark that is not doubled, and only spaces may follow. In other cells a mark is a character.
 * No row depends on the text before it, so a file may be cut anywhere. */
#ifndef CM_ROWS_SPLIT_H
#define CM_ROWS_SPLIT_H

#include <stdint.h>

/* The bytes of a cell, without the quotation marks round it. */
typedef struct {
    int32_t start, end;
} cm_span;

/* A column's name in two letter cases. */
typedef struct {
    const uint8_t *lower, *upper;
    int32_t size;
} cm_name;

typedef struct {
    uint8_t separator; /* a line feed if there is one column */
    const cm_name *names;
    int32_t n_names;
    int32_t width;         /* the cells of a usual row */
    int32_t widest;        /* the most that a row may have; those without a name must be blank */
    int32_t longest;       /* the most bytes in a row */
    const int32_t *chosen; /* the columns to report */
    int32_t n_chosen;
} cm_layout;

/* Where splitting has got to. Lines count from 1. */
typedef struct {
    int32_t offset, n_rows; /* the bytes used and the rows reported by the last call */
    int64_t line;           /* on which the row at `offset` starts */
    int64_t n_blank;        /* blank rows since the last row of data */
    int64_t n_inner;        /* blank rows before it */
    int64_t joined_line; /* of the first row whose lines would each be a row without their marks */
} cm_progress;

typedef enum {
    CM_ROWS_END, /* no whole row is left */
    CM_ROWS_TOO_FEW,
    CM_ROWS_TOO_MANY,
    CM_ROWS_OPEN_QUOTE,
    CM_ROWS_TOO_LONG,
    CM_ROWS_HEADER_AGAIN
} cm_rows_stop;

/* Reports the rows that are not blank, of which there are at most size / n_names. Each has a line,
 * and a span for each chosen column. A span whose quotation marks are doubled has its end
 * complemented. `cells` is room for widest + 1 spans. `progress` is left at the row that stopped
 * it. */
cm_rows_stop cm_split_rows(const cm_layout *layout, const uint8_t *text, int32_t size,
                           cm_span *cells, cm_progress *progress, int64_t *lines, cm_span *spans);

#endif
