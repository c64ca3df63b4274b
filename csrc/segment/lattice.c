#include "lattice.h"

#include <math.h>
#include <string.h>

#include "memory.h"
#include "status.h"

/* Units whose slots are fetched together: enough to overlap the misses, few enough for L1. */
enum { BLOCK = 128 };

const int16_t cm_seg_no_weights[2 * CM_SEG_STATES] = {0};

static void *carve(char **memory, size_t size) {
    *memory += size;
    return *memory - size;
}

int cm_seg_open_lattice(ptrdiff_t length, int with_words, cm_seg_lattice *lattice) {
    size_t arrival_size = with_words ? 2 * sizeof(cm_seg_arrival) : 0;
    size_t bonus_size = with_words ? sizeof(cm_seg_bonus) : 0;
    size_t unit_size = arrival_size + bonus_size + sizeof(ptrdiff_t) + sizeof(int16_t *) +
                       sizeof(cm_seg_row) + sizeof(uint32_t) + sizeof(uint16_t) + 3;
    size_t room = (size_t)length + 4;
    char *memory = cm_seg_allocate(room, unit_size, 0);
    *lattice = (cm_seg_lattice){0};
    if (!memory) return CM_NO_MEMORY;
    lattice->starts = carve(&memory, room * sizeof(ptrdiff_t));
    lattice->edges = carve(&memory, room * sizeof(int16_t *));
    lattice->arrivals = carve(&memory, room * arrival_size);
    lattice->bonuses = carve(&memory, room * bonus_size);
    lattice->nodes = carve(&memory, room * sizeof(cm_seg_row));
    lattice->units = carve(&memory, room * sizeof(uint32_t));
    lattice->symbols = (uint16_t *)carve(&memory, room * sizeof(uint16_t)) + 2;
    lattice->forced = carve(&memory, room);
    lattice->choices = carve(&memory, room);
    lattice->path = carve(&memory, room);
    return CM_OK;
}

void cm_seg_close_lattice(cm_seg_lattice *lattice) { cm_seg_free(lattice->starts); }

static uint32_t bigram_key(const uint16_t *last) { return (uint32_t)last[-1] << 16 | last[0]; }

static uint64_t trigram_key(const uint16_t *last) {
    return (uint64_t)last[-2] << 32 | bigram_key(last);
}

static const uint64_t *fetch(const cm_seg_table *table, uint64_t key, int slot_words) {
    const uint64_t *slot = cm_seg_slot(table, key);
    CM_PREFETCH(slot);
    CM_PREFETCH(slot + slot_words - 1);
    return slot;
}

/* Whether a look-up hits is unpredictable, so it must not become a branch. */
static const uint64_t *slot_or_zeros(const uint64_t *slot, int found) {
    static const uint64_t zeros[CM_SEG_TRIGRAM_WORDS] = {0};
    const uint64_t *const either[2] = {zeros, slot};
    return either[found];
}

static cm_seg_row sum_of(const int16_t *first, const int16_t *second) {
    cm_seg_row sum;
    for (int s = 0; s < CM_SEG_STATES; s++) sum.of[s] = (int16_t)(first[s] + second[s]);
    return sum;
}

/* What a unit's neighbours, their groups and repetition add to its node. */
static cm_seg_row weigh_context(const cm_seg_model *model, const uint16_t *last, cm_seg_row node) {
    const int16_t *after = model->unigrams[last[-1]].after.of;
    /* Nothing is seen across a boundary, so the texts on either side are independent. */
    int next = last[1] * (last[0] != CM_SEG_BOUNDARY);
    int echoes = (last[0] == last[-2]) & (last[-1] != CM_SEG_BOUNDARY);
    const int16_t *before = model->unigrams[next].before.of;
    const int16_t *pair =
        model->group_pairs[model->groups[last[-1]] * CM_SEG_GROUPS + model->groups[last[0]]].of;
    const int16_t *repeat = model->repeats[(last[0] == last[-1]) + 2 * echoes].of;
    for (int s = 0; s < CM_SEG_STATES; s++)
        node.of[s] = (int16_t)(node.of[s] + after[s] + before[s] + pair[s] + repeat[s]);
    return node;
}

static int is_zero(const cm_seg_row *row) { return !memcmp(row, cm_seg_no_weights, sizeof *row); }

int cm_seg_has_context_weights(const cm_seg_model *model, ptrdiff_t symbols) {
    int zero = 1;
    for (ptrdiff_t i = 0; i < symbols; i++)
        zero &= is_zero(&model->unigrams[i].after) & is_zero(&model->unigrams[i].before);
    for (int i = 0; i < CM_SEG_GROUPS * CM_SEG_GROUPS; i++) zero &= is_zero(model->group_pairs + i);
    for (int i = 0; i < 4; i++) zero &= is_zero(model->repeats + i);
    return !zero;
}

/* `header` is that of the bigram before the block. Returns that of the block's last bigram. */
static uint64_t weigh_block(const cm_seg_model *shared, const uint16_t *symbols, int count,
                            uint64_t header, cm_seg_row *nodes, const int16_t **edges) {
    const cm_seg_model model = *shared; /* a copy that the stores cannot alias */
    const uint64_t *slots[BLOCK];
    int candidates[BLOCK], candidate_count = 0;
    for (int i = 0; i < count; i++) {
        slots[i] = fetch(&model.bigrams, bigram_key(symbols + i), CM_SEG_BIGRAM_WORDS);
        CM_PREFETCH(&model.unigrams[symbols[i]].here);
    }
    for (int i = 0; i < count; i++) {
        int found = (uint32_t)*slots[i] == bigram_key(symbols + i);
        const uint64_t *slot = slot_or_zeros(slots[i], found);
        candidates[candidate_count] = i;
        candidate_count += found & ((header & cm_seg_follower_bit(symbols[i])) != 0);
        header = *slot;
        nodes[i] = sum_of(model.unigrams[symbols[i]].here.of, (const int16_t *)(slot + 1));
        edges[i] = cm_seg_no_weights;
    }
    for (int c = 0; c < candidate_count; c++)
        slots[c] =
            fetch(&model.trigrams, trigram_key(symbols + candidates[c]), CM_SEG_TRIGRAM_WORDS);
    if (model.weighs_context)
        for (int i = 0; i < count; i++) nodes[i] = weigh_context(&model, symbols + i, nodes[i]);
    for (int c = 0; c < candidate_count; c++) {
        int found = *slots[c] == trigram_key(symbols + candidates[c]);
        edges[candidates[c]] = (const int16_t *)(slot_or_zeros(slots[c], found) + 1);
    }
    return header;
}

void cm_seg_fill_lattice(const cm_seg_model *model, const cm_seg_text *text,
                         cm_seg_lattice *lattice) {
    lattice->count = cm_seg_scan(text, &lattice->watch, lattice->units, lattice->starts);
    if (lattice->watch.stopped) return;
    cm_seg_name_lattice(model, lattice);
    cm_seg_weigh_lattice(model, lattice);
}

void cm_seg_name_lattice(const cm_seg_model *model, cm_seg_lattice *lattice) {
    ptrdiff_t count = lattice->count;
    uint16_t *symbols = lattice->symbols;
    cm_seg_name_units(model->symbol_of, lattice->units, count, symbols, lattice->forced);
    symbols[-2] = symbols[-1] = symbols[count] = CM_SEG_BOUNDARY;
}

void cm_seg_weigh_lattice(const cm_seg_model *model, cm_seg_lattice *lattice) {
    ptrdiff_t count = lattice->count;
    const uint16_t *symbols = lattice->symbols;
    uint64_t header = 0;
    for (ptrdiff_t i = 0; i < count && !cm_seg_must_stop(&lattice->watch, i); i += BLOCK) {
        int size = count - i < BLOCK ? (int)(count - i) : BLOCK;
        header =
            weigh_block(model, symbols + i, size, header, lattice->nodes + i, lattice->edges + i);
    }
}

/* Weights are bounded and a state is three steps from any other, so scaling cannot lose one. */
double cm_seg_forward(cm_seg_lattice *lattice) {
    double mass[CM_SEG_STATES] = {0}, log_total = 0;
    mass[CM_SEG_STATES - 1] = 1;
    for (ptrdiff_t i = 0; i < lattice->count && !cm_seg_must_stop(&lattice->watch, i); i++) {
        double next[CM_SEG_STATES] = {0}, total = 0;
        for (int s = lattice->forced[i]; s < CM_SEG_STATES; s += 1 + lattice->forced[i]) {
            for (int edge = s; edge < 2 * CM_SEG_STATES; edge += CM_SEG_STATES) {
                double weight = lattice->nodes[i].of[s] + lattice->edges[i][edge];
                next[s] += mass[edge >> 1] * exp(weight / CM_SEG_NAT);
            }
            total += next[s];
        }
        for (int s = 0; s < CM_SEG_STATES; s++) mass[s] = next[s] / total;
        log_total += log(total);
    }
    return log_total;
}
