/* Checks the segmenter's hash table, its decoder against the enumeration of every path, and the
 * whole way from text to words on seeded noise, in buffers of exactly the promised sizes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "segment/decode.h"
#include "segment/entries.h"
#include "segment/join.h"
#include "segment/merge.h"
#include "segment/viterbi.h"
#include "status.h"

enum {
    KEYS = 5000,
    SLOTS = KEYS + KEYS / 4 + 2 * CM_SEG_SHIFTS,
    UNITS = 10,
    EDGES = 2 * CM_SEG_STATES
};

static int failures;

static void expect(int passed, const char *what) {
    if (passed) return;
    printf("%s\n", what);
    failures++;
}

static int draw(int limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)(state >> 33) % limit;
}

static void check_table(void) {
    static uint64_t entries[KEYS], slots[SLOTS * CM_SEG_TRIGRAM_WORDS];
    static int16_t weights[KEYS];
    static uint8_t pilots[KEYS / 2];
    cm_seg_table table = {slots, pilots, SLOTS, KEYS / 2, 0, CM_SEG_TRIGRAM_WORDS};
    for (int i = 0; i < KEYS; i++) {
        entries[i] = (uint64_t)i << 24 << CM_SEG_LANE_BITS | (uint64_t)(i % EDGES);
        weights[i] = (int16_t)(i % (CM_SEG_MAX_WEIGHT / 2));
    }
    expect(cm_seg_fill_table(entries, weights, KEYS, &table) == CM_OK, "the keys were not placed");
    expect(cm_seg_add_weights(entries, weights, KEYS, &table) == CM_OK, "a key was lost");
    for (int i = 0; i < KEYS; i++) {
        const int16_t *row = (const int16_t *)(cm_seg_slot(&table, (uint64_t)i << 24) + 1);
        expect(row[i % EDGES] == 2 * weights[i], "a weight was lost");
    }
    uint64_t stranger = 1 << CM_SEG_LANE_BITS;
    expect(cm_seg_add_weights(&stranger, weights, 1, &table) == CM_BAD_ARGUMENT,
           "a weight without a key was taken");
}

/* Bit i of `ends` is whether a word ends after unit i. */
static double path_weight(const cm_seg_lattice *lattice, int ends) {
    double weight = 0;
    for (int i = 0, edge = EDGES - 1; i < UNITS; i++) {
        edge = (2 * edge + (ends >> i & 1)) % EDGES;
        if (lattice->forced[i] && edge % 2 == 0) return -HUGE_VAL;
        weight += lattice->nodes[i].of[edge % CM_SEG_STATES] + lattice->edges[i][edge];
    }
    return weight;
}

static void check_decoder(void) {
    int16_t edges[UNITS][EDGES];
    cm_seg_lattice lattice;
    if (cm_seg_open_lattice(UNITS - 1, 0, &lattice) != CM_OK) exit(2);
    lattice.count = UNITS;
    for (int i = 0; i < UNITS; i++) {
        for (int s = 0; s < CM_SEG_STATES; s++) lattice.nodes[i].of[s] = (int16_t)-draw(2000);
        for (int edge = 0; edge < EDGES; edge++) edges[i][edge] = (int16_t)draw(1000);
        lattice.edges[i] = edges[i];
        lattice.forced[i] = i == UNITS - 1 || draw(4) == 0;
    }
    double best = -HUGE_VAL, total = 0;
    for (int ends = 0; ends < 1 << UNITS; ends++) {
        best = fmax(best, path_weight(&lattice, ends));
        total += exp(path_weight(&lattice, ends) / CM_SEG_NAT);
    }
    expect((double)cm_seg_viterbi(NULL, NULL, &lattice) == best, "the best weight is wrong");
    int ends = 0;
    for (int i = 0; i < UNITS; i++) ends |= (lattice.path[i] & 1) << i;
    expect(path_weight(&lattice, ends) == best, "the best path is wrong");
    expect(fabs(cm_seg_forward(&lattice) - log(total)) < 1e-10, "the total is wrong");
    cm_seg_close_lattice(&lattice);
}

/* Characters of every kind, and all that the scanner looks for by name. */
static const uint32_t *const alphabets[] = {
    [CM_SEG_HAN] = U"\u5B66\u5929\u5E74\U00020BB7",
    [CM_SEG_HAN_DIGIT] = U"\u4E00\u3007\u25CB",
    [CM_SEG_DIGIT] = U"15",
    [CM_SEG_LETTER] = U"wW",
    [CM_SEG_MARK] = U"\u0301\u200D\u20E3\U000E0061",
    [CM_SEG_SIGN] = U"+\U0001F1E8\U0010FFFF",
    [CM_SEG_PUNCTUATION] = U".,:/-%@()\u00B7\u2014",
    [CM_SEG_SPACE] = U" \n",
};

static void *allocate(ptrdiff_t count, size_t size) {
    void *memory = calloc((size_t)count + !count, size);
    if (!memory) exit(2);
    return memory;
}

static ptrdiff_t length_of(const uint32_t *string) {
    ptrdiff_t length = 0;
    while (string[length]) length++;
    return length;
}

static cm_seg_model random_model(void) {
    enum { SYMBOLS = 16 };
    static uint32_t characters[CM_SEG_CODES];
    static uint16_t symbol_of[CM_SEG_CODES];
    static cm_seg_unigram unigrams[SYMBOLS];
    static uint8_t groups[SYMBOLS], pilot;
    static cm_seg_row zeros[4];
    static uint64_t slot[CM_SEG_TRIGRAM_WORDS];
    for (int kind = 0; kind <= CM_SEG_SPACE; kind++)
        for (const uint32_t *point = alphabets[kind]; *point; point++)
            if (*point < CM_SEG_CODES)
                characters[*point] = (uint32_t)kind << CM_SEG_KIND_SHIFT | *point;
    for (int code = 1; code < CM_SEG_CODES; code++)
        symbol_of[code] = (uint16_t)(1 + draw(SYMBOLS - 1));
    for (int symbol = 0; symbol < SYMBOLS; symbol++)
        for (int s = 0; s < CM_SEG_STATES; s++)
            unigrams[symbol].here.of[s] = (int16_t)-draw(CM_SEG_MAX_WEIGHT);
    cm_seg_table bigrams = {slot, &pilot, CM_SEG_SHIFTS, 1, 0, CM_SEG_BIGRAM_WORDS};
    cm_seg_table trigrams = {slot, &pilot, CM_SEG_SHIFTS, 1, 0, CM_SEG_TRIGRAM_WORDS};
    return (cm_seg_model){characters, symbol_of, unigrams, groups, zeros,
                          zeros,      bigrams,   trigrams, 1};
}

static uint32_t *noise(ptrdiff_t length) {
    uint32_t *points = allocate(length, sizeof *points);
    for (ptrdiff_t i = 0; i < length;) {
        const uint32_t *alphabet = alphabets[draw(CM_SEG_SPACE + 1)];
        const char *opening = draw(40) ? "" : draw(2) ? "www." : "w://";
        while (*opening && i < length) points[i++] = (uint32_t)*opening++;
        for (int run = 1 + draw(2) * draw(5); run && i < length; run--)
            points[i++] = alphabet[draw((int)length_of(alphabet))];
    }
    return points;
}

static void add_words_of(const cm_seg_model *model, const cm_seg_text *text,
                         cm_seg_dictionary *dictionary) {
    const double frequencies[] = {CM_SEG_ALWAYS_WHOLE, CM_SEG_REMOVED, 0, 9, 1e299};
    cm_seg_entry entries[30];
    ptrdiff_t count = text->length ? draw(30) : 0, room = 0;
    for (ptrdiff_t n = 0; n < count; n++) {
        int start = draw((int)text->length);
        ptrdiff_t length = 1 + draw(draw(9) ? 5 : CM_SEG_MAX_WORD);
        if (length > text->length - start) length = text->length - start;
        entries[n] =
            (cm_seg_entry){{text->characters, text->points + start, length}, frequencies[draw(5)]};
        if (length > 20 && entries[n].frequency == 0) entries[n].frequency = 1; /* to be quick */
        room += length + 1;
    }
    cm_seg_lattice lattice;
    if (cm_seg_open_lattice(room, 0, &lattice) != CM_OK) exit(2);
    expect(cm_seg_set_entries(model, entries, count, &lattice, dictionary) == CM_OK,
           "a word was refused");
    cm_seg_close_lattice(&lattice);
}

static void check_noise(const cm_seg_model *model) {
    ptrdiff_t length = draw(draw(8) ? 30 : 700);
    uint32_t *points = noise(length);
    cm_seg_text text = {model->characters, points, length};
    cm_seg_dictionary *dictionary = allocate(1, sizeof *dictionary);
    add_words_of(model, &text, dictionary);
    cm_seg_lattice lattice;
    if (cm_seg_open_lattice(length, dictionary->used > 0, &lattice) != CM_OK) exit(2);
    cm_seg_fill_lattice(model, &text, &lattice);
    expect(isfinite(cm_seg_forward(&lattice)), "the total is not finite");
    cm_seg_dictionary *lexicon = allocate(1, sizeof *lexicon);
    expect(cm_seg_add_mergeable(&text, lexicon) == CM_OK, "the lexicon was refused");
    ptrdiff_t *ends = allocate(length, sizeof *ends), start = 0;
    ptrdiff_t words =
        cm_seg_decode(model, dictionary, draw(2) ? lexicon : NULL, &text, &lattice, ends);
    cm_seg_free_dictionary(lexicon);
    free(lexicon);
    for (ptrdiff_t i = 0; i < words; i++) {
        ptrdiff_t end = ends[i] < 0 ? ~ends[i] : ends[i];
        expect(end > start, "a word is empty");
        start = end;
    }
    expect(start == length, "the words do not cover the text");

    uint32_t *joined = allocate(length + words, sizeof *joined);
    ptrdiff_t written = cm_seg_join(&text, ends, words, U" ", 1, 1, joined), read = 0;
    for (ptrdiff_t i = 0; i < length; i++) {
        while (read < written && joined[read] == ' ') read++;
        if (points[i] != ' ') expect(read < written && joined[read++] == points[i], "text is lost");
    }
    uint32_t *rows = allocate(length + words * CM_SEG_ROW_ROOM, sizeof *rows);
    written = cm_seg_tabulate(&text, ends, words, INT64_MAX / 2, INT64_MAX / 2, 1, rows);
    expect(!written || rows[written - 1] == '\n', "a row has no end");
    cm_seg_close_lattice(&lattice);
    cm_seg_free_dictionary(dictionary);
    free(dictionary), free(points), free(ends), free(joined), free(rows);
}

int main(void) {
    const char *asked = getenv("CMARKOV_FUZZ_ROUNDS");
    long rounds = asked ? atol(asked) : 150;
    cm_seg_model model = random_model();
    for (long trial = 0; trial < 20 * rounds; trial++) check_noise(&model);
    check_table();
    for (int trial = 0; trial < 200; trial++) check_decoder();
    return failures != 0;
}
