#include "split.h"

#include <string.h>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#define HAS_SSE2
#endif
#ifdef _MSC_VER
#include <intrin.h>
#endif

enum { RUN = 64, QUOTE = '"' };

/* Visits the separators, line feeds and quotation marks of a text in turn. */
typedef struct {
    const uint8_t *text;
    int32_t size, run; /* `bits` has a bit for each of them still to visit from `run` on */
    uint64_t bits;
    uint8_t separator;
} marks;

static inline int lowest_bit(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long at;
    _BitScanForward64(&at, bits);
    return (int)at;
#else
    return __builtin_ctzll(bits);
#endif
}

static uint64_t find_marks(const uint8_t *run, int32_t size, uint8_t separator) {
    uint64_t bits = 0;
    int at = 0;
#ifdef HAS_SSE2
    for (; at < RUN && at + 16 <= size; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(run + at));
        __m128i ends = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)separator)),
                                    _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')));
        __m128i found = _mm_or_si128(ends, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(QUOTE)));
        bits |= (uint64_t)_mm_movemask_epi8(found) << at;
    }
#else
    for (; at < RUN && at + 16 <= size; at += 16) {
        uint8_t found[16]; /* a loop that compilers vectorise */
        uint64_t halves[2];
        for (int i = 0; i < 16; i++)
            found[i] = (uint8_t)(((run[at + i] == separator) | (run[at + i] == '\n') |
                                  (run[at + i] == QUOTE))
                                     ? 1 << (i & 7)
                                     : 0);
        memcpy(halves, found, 16);
        for (int half = 0; half < 2; half++) /* the product's top byte is the sum of the eight */
            bits |= (halves[half] * 0x0101010101010101u >> 56) << (at + 8 * half);
    }
#endif
    for (; at < RUN && at < size; at++)
        bits |= (uint64_t)(run[at] == separator || run[at] == '\n' || run[at] == QUOTE) << at;
    return bits;
}

/* The place of the next one, or -1 after the last. */
static inline int32_t next_mark(marks *found) {
    while (!found->bits) {
        if (found->size - found->run <= RUN) return -1;
        found->run += RUN;
        found->bits =
            find_marks(found->text + found->run, found->size - found->run, found->separator);
    }
    int32_t at = found->run + lowest_bit(found->bits);
    found->bits &= found->bits - 1;
    return at;
}

static int32_t end_of(cm_span cell) { return cell.end < 0 ? ~cell.end : cell.end; }

static int only_spaces(const uint8_t *text, int32_t start, int32_t end) {
    while (end > start && text[end - 1] == ' ') end--;
    return end == start;
}

static int starts_with(const uint8_t *text, int32_t start, int32_t end, const char *character) {
    int32_t size = (int32_t)strlen(character);
    return end - start >= size && !memcmp(text + start, character, (size_t)size);
}

/* Spaces, tabs, no-break spaces and ideographic spaces, as in cmarkov.cli.tables.delimited. */
static inline int is_blank(const uint8_t *text, cm_span cell) {
    for (int32_t at = cell.start, end = end_of(cell); at < end; at++) {
        if (text[at] == ' ' || text[at] == '\t') continue;
        if (starts_with(text, at, end, "\xC2\xA0"))
            at += 1;
        else if (starts_with(text, at, end, "\xE3\x80\x80"))
            at += 2;
        else
            return 0;
    }
    return 1;
}

static inline int are_blank(const uint8_t *text, const cm_span *cells, int32_t from, int32_t to) {
    while (from < to && is_blank(text, cells[from])) from++;
    return from >= to;
}

/* Files joined end to end keep their byte order marks, which may hide a quoted name's marks. */
static inline int is_header(const cm_layout *layout, const uint8_t *text, const cm_span *cells) {
    for (int32_t column = 0; column < layout->n_names; column++) {
        const cm_name *name = layout->names + column;
        int32_t at = cells[column].start, end = end_of(cells[column]);
        if (starts_with(text, at, end, "\xEF\xBB\xBF")) at += 3;
        while (at < end && (text[at] == ' ' || text[at] == QUOTE)) at++;
        while (at < end && (text[end - 1] == ' ' || text[end - 1] == QUOTE)) end--;
        if (end - at != name->size) return 0;
        for (int32_t i = 0; i < name->size; i++)
            if (text[at + i] != name->lower[i] && text[at + i] != name->upper[i]) return 0;
    }
    return 1;
}

/* Whether each line of a row has the separators of a usual row. */
static int has_whole_lines(const cm_layout *layout, const uint8_t *text, int32_t at, int32_t end) {
    for (int32_t n_cells = 1; at <= end; at++) {
        if (text[at] != '\n') {
            n_cells += text[at] == layout->separator;
        } else {
            if (n_cells != layout->width) return 0;
            n_cells = 1;
        }
    }
    return 1;
}

typedef struct {
    int32_t end;      /* the place of its last line feed, or -1 if the text ends first */
    int32_t n_cells;  /* at most widest + 1. The last then stands for all the rest */
    int32_t n_breaks; /* inside its cells */
    int is_misquoted;
} row_shape;

/* Reads on from an opening mark. Returns the place of what ends the cell, or -1. */
static inline int32_t read_quoted(marks *found, cm_span *cell, row_shape *row) {
    const uint8_t *text = found->text;
    for (int32_t doubled = 0, at; (at = next_mark(found)) >= 0;) {
        row->n_breaks += text[at] == '\n';
        if (text[at] != QUOTE) continue;
        int32_t after = next_mark(found);
        if (after < 0) break;
        if (after == at + 1 && text[after] == QUOTE) {
            doubled = -1;
            continue;
        }
        cell->end = at ^ doubled;
        row->is_misquoted = text[after] == QUOTE || !only_spaces(text, at + 1, after);
        return row->is_misquoted ? -1 : after;
    }
    return -1;
}

static inline row_shape read_row(marks *found, int32_t start, int32_t widest, cm_span *cells) {
    const uint8_t *text = found->text;
    row_shape row = {-1, 0, 0, 0};
    for (int32_t at; (at = next_mark(found)) >= 0;) {
        cm_span cell = {start, at};
        if (text[at] == QUOTE) {
            if (!only_spaces(text, start, at)) continue;
            cell.start = at + 1;
            if ((at = read_quoted(found, &cell, &row)) < 0) break;
        }
        int ends_row = text[at] == '\n';
        if (row.n_cells <= widest)
            cells[row.n_cells++] = cell;
        else if (!is_blank(text, cell))
            cells[widest] = cell;
        if (ends_row) {
            row.end = at;
            break;
        }
        start = at + 1;
    }
    return row;
}

cm_rows_stop cm_split_rows(const cm_layout *shared, const uint8_t *text, int32_t size,
                           cm_span *cells, cm_progress *progress, int64_t *lines, cm_span *spans) {
    const cm_layout layout = *shared; /* a copy that the stores cannot alias */
    const int is_lone = layout.separator == '\n';
    marks found = {text, size, -RUN, 0, layout.separator};
    for (progress->offset = progress->n_rows = 0;;) {
        int32_t start = progress->offset;
        row_shape row = read_row(&found, start, layout.widest, cells);
        if (row.is_misquoted) return CM_ROWS_OPEN_QUOTE;
        if ((row.end < 0 ? size : row.end) - start > layout.longest) return CM_ROWS_TOO_LONG;
        if (row.end < 0) return CM_ROWS_END;
        /* In a lone column, "" is how programs write a missing value. */
        if (are_blank(text, cells, 0, row.n_cells) &&
            !(is_lone && row.end > start && cells[0].start == cells[0].end)) {
            progress->n_blank++;
        } else {
            if (row.n_cells < layout.n_names) return CM_ROWS_TOO_FEW;
            if (row.n_cells > layout.widest || !are_blank(text, cells, layout.n_names, row.n_cells))
                return CM_ROWS_TOO_MANY;
            if (!is_lone && is_header(&layout, text, cells)) return CM_ROWS_HEADER_AGAIN;
            if (row.n_breaks && !progress->joined_line &&
                has_whole_lines(&layout, text, start, row.end))
                progress->joined_line = progress->line;
            for (int32_t i = 0; i < layout.n_chosen; i++) *spans++ = cells[layout.chosen[i]];
            lines[progress->n_rows++] = progress->line;
            progress->n_inner += progress->n_blank;
            progress->n_blank = 0;
        }
        progress->offset = row.end + 1;
        progress->line += row.n_breaks + 1;
    }
}
