/* Splitting CSV text, against the cells that it was made from, and reading its decimals. */
#include "cells/numbers.h"
#include "harness.h"
#include "rows/split.h"

enum { WIDTH = 3, MOST_ROWS = 12, ROOM = 2000 };

static const cm_name names[WIDTH] = {{(const uint8_t *)"n", (const uint8_t *)"N", 1}};
static const int32_t chosen[WIDTH] = {0, 1, 2};
static const cm_layout layout = {',', names, WIDTH, WIDTH, WIDTH + 1, ROOM, chosen, WIDTH};

static char one_of(const char *characters) { return characters[below(strlen(characters))]; }

static cm_rows_stop split(const char *text, int32_t size, cm_progress *progress, int64_t **lines,
                          cm_span **spans) {
    size_t most = (size_t)(size / WIDTH);
    *progress = (cm_progress){.line = 1};
    *lines = integers((ptrdiff_t)most);
    *spans = allocate(most * WIDTH * sizeof(cm_span));
    const uint8_t *exact = memcpy(allocate((size_t)size), text, (size_t)size);
    cm_span *cells = allocate((WIDTH + 2) * sizeof(cm_span));
    return cm_split_rows(&layout, exact, size, cells, progress, *lines, *spans);
}

/* Adds a cell that is not blank, and returns the span that it should have. */
static cm_span write_cell(char *text, int32_t *size, int64_t *line) {
    int is_quoted = chance(0.5), doubled = 0;
    while (chance(0.3)) text[(*size)++] = ' ';
    if (is_quoted) text[(*size)++] = '"';
    cm_span cell = {*size, 0};
    while (!is_quoted && cell.start && text[cell.start - 1] == ' ') cell.start--;
    text[(*size)++] = 'a';
    for (int left = below(20); left > 0; left--) {
        char added = text[(*size)++] = one_of(is_quoted ? "abc \",\n" : "abc \"");
        *line += added == '\n';
        if (is_quoted && added == '"') text[(*size)++] = '"', doubled = -1;
    }
    cell.end = *size ^ doubled;
    if (is_quoted) text[(*size)++] = '"';
    while (is_quoted && chance(0.3)) text[(*size)++] = ' ';
    return cell;
}

static void check_rows(int n_rows) {
    char text[ROOM];
    cm_span wanted[MOST_ROWS * WIDTH], *spans;
    int64_t first_lines[MOST_ROWS], line = 1, *lines;
    int32_t ends[MOST_ROWS], size = 0, n_whole = 0;
    for (int row = 0; row < n_rows; row++, line++) {
        first_lines[row] = line;
        for (int column = 0; column < WIDTH; column++) {
            wanted[row * WIDTH + column] = write_cell(text, &size, &line);
            text[size++] = column < WIDTH - 1 ? ',' : '\n';
        }
        ends[row] = size;
    }
    int32_t cut = chance(0.3) ? size : below(size);
    while (n_whole < n_rows && ends[n_whole] <= cut) n_whole++;
    cm_progress progress;
    EXPECT(split(text, cut, &progress, &lines, &spans) == CM_ROWS_END);
    if (EXPECT(progress.n_rows == n_whole)) {
        EXPECT(progress.offset == (n_whole ? ends[n_whole - 1] : 0));
        EXPECT(!memcmp(spans, wanted, (size_t)n_whole * WIDTH * sizeof *spans));
        EXPECT(!memcmp(lines, first_lines, (size_t)n_whole * sizeof *lines));
    }
    for (int32_t at = 0; at < size; at++) /* and now damaged, for the sanitizers */
        if (chance(0.2)) text[at] = one_of(",,\n \"nN\xC2\xA0\xE3\x80\xEF");
    split(text, size, &progress, &lines, &spans);
    EXPECT(progress.offset <= size && progress.n_rows <= size / WIDTH);
    release_to(0);
}

static void check_decimals(void) {
    char texts[3][20] = {{0}}, joined[60] = {0};
    int32_t offsets[4] = {0};
    for (int i = 0; i < 3; i++) {
        for (int at = below(19) - 1; at >= 0; at--)
            texts[i][at] = one_of(chance(0.15) ? "...-:/\xB0" : "0123456789");
        offsets[i + 1] = (int32_t)strlen(strcat(joined, texts[i]));
    }
    size_t size = (size_t)offsets[3];
    double values[3];
    cm_short_decimals(memcpy(allocate(size), joined, size), offsets[3], offsets, 3, values);
    for (int i = 0; i < 3; i++) {
        char *end;
        double wanted = strtod(texts[i], &end);
        if (*end || strlen(texts[i]) - (*texts[i] == '-') > 15) wanted = INFINITY;
        EXPECT(*texts[i] ? values[i] == wanted : isnan(values[i]));
    }
    release_to(0);
}

int main(void) {
    for (int trial = 0; trial < 3000; trial++) {
        SET_CONTEXT("trial %d", trial);
        check_rows(1 + below(MOST_ROWS));
        check_decimals();
    }
    return failures > 0;
}
