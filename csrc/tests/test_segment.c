/* Checks the segmenter's hash table, and its decoder against the enumeration of every path. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "segment/viterbi.h"
#include "status.h"

enum { KEYS = 5000, UNITS = 10, EDGES = 2 * CM_SEG_STATES };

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
    static uint64_t entries[KEYS], slots[(KEYS + KEYS / 4) * CM_SEG_TRIGRAM_WORDS];
    static int16_t weights[KEYS];
    static uint8_t pilots[KEYS / 2];
    cm_seg_table table = {slots, pilots, KEYS + KEYS / 4, KEYS / 2, 0, CM_SEG_TRIGRAM_WORDS};
    for (int i = 0; i < KEYS; i++) {
        entries[i] = (uint64_t)i << 24 << CM_SEG_LANE_BITS | (uint64_t)(i % EDGES);
        weights[i] = (int16_t)(i % CM_SEG_MAX_WEIGHT);
    }
    expect(cm_seg_place_keys(entries, KEYS, &table) == CM_OK, "the keys were not placed");
    expect(cm_seg_add_weights(entries, weights, KEYS, &table) == CM_OK, "a key was lost");
    for (int i = 0; i < KEYS; i++) {
        const int16_t *row = (const int16_t *)(cm_seg_slot(&table, (uint64_t)i << 24) + 1);
        expect(row[i % EDGES] == weights[i], "a weight was lost");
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

int main(void) {
    check_table();
    for (int trial = 0; trial < 200; trial++) check_decoder();
    return failures != 0;
}
