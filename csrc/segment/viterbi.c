#include "viterbi.h"

#include <string.h>

#include "advance.h"

#define IMPOSSIBLE ((int64_t)CM_SEG_IMPOSSIBLE)
/* Outweighs anything the model can say about one unit and its neighbours. */
#define KEEP_BONUS ((int64_t)1 << 20)

enum { BLOCK = 64, CACHED_BRANCHES = 1 << 14, FETCHED_DEPTH = 4 };

/* States, by their two tags. */
enum { MM = 0, ME = 1, BM = 4, BE = 5, SS = 7 };

static int best_state(const int64_t *best) {
    int state = 0;
    for (int s = 1; s < CM_SEG_STATES; s++) state = best[s] > best[state] ? s : state;
    return state;
}

/* Carries `best` through units [first, end). Each run works relative to the leading state, which
 * keeps it exact: only a long kept word can put another state 2^24 behind. */
static void advance(const cm_seg_lattice *lattice, ptrdiff_t first, ptrdiff_t end, int64_t *best) {
    for (; first < end; first += CM_SEG_RUN) {
        int64_t lead = best[0];
        for (int s = 1; s < CM_SEG_STATES; s++) lead = best[s] > lead ? best[s] : lead;
        float relative[CM_SEG_STATES];
        for (int s = 0; s < CM_SEG_STATES; s++) relative[s] = (float)(best[s] - lead);
        advance_run(*lattice, first, end - first < CM_SEG_RUN ? end : first + CM_SEG_RUN, relative);
        for (int s = 0; s < CM_SEG_STATES; s++) best[s] = lead + (int64_t)relative[s];
    }
}

/* The weight of leaving `state` through unit i, with `ends` telling whether a word ends there. */
static int64_t step_weight(const cm_seg_lattice *lattice, ptrdiff_t i, int state, int ends) {
    int edge = 2 * state + ends;
    return lattice->edges[i][edge] + lattice->nodes[i].of[edge & 7];
}

/* The best way in for a word of two or more units that starts at unit `first`. After two units the
 * state no longer depends on what came before the word. Forced ends inside it do not count. */
static cm_seg_arrival enter_word(const cm_seg_lattice *lattice, const int64_t *best,
                                 ptrdiff_t first, int ends) {
    cm_seg_arrival entry = {INT64_MIN, 2, SS};
    for (int from = 1; from < CM_SEG_STATES; from += 2) {
        int64_t score = best[from] + step_weight(lattice, first, from, 0) +
                        step_weight(lattice, first + 1, 2 * from & 7, ends);
        if (score > entry.score) entry = (cm_seg_arrival){score, 2, (uint8_t)from};
    }
    return entry;
}

/* Carries an unfinished word on until it has `length` units. */
static void extend_word(const cm_seg_lattice *lattice, ptrdiff_t first, ptrdiff_t length, int ends,
                        cm_seg_arrival *word) {
    for (; word->length < length; word->length++)
        word->score += step_weight(lattice, first + word->length, word->length == 2 ? BM : MM,
                                   ends && word->length == length - 1);
}

/* The weight up to the end of a word. `open` keeps the work that longer words can use again, and
 * starts with length 0. */
static cm_seg_arrival finish_word(const cm_seg_lattice *lattice, const int64_t *best,
                                  ptrdiff_t first, ptrdiff_t length, cm_seg_arrival *open) {
    if (length == 2) return enter_word(lattice, best, first, 1);
    if (!open->length) *open = enter_word(lattice, best, first, 0);
    extend_word(lattice, first, length - 1, 0, open);
    cm_seg_arrival word = *open;
    extend_word(lattice, first, length, 1, &word);
    return word;
}

static cm_seg_arrival *arrival_at(const cm_seg_lattice *lattice, ptrdiff_t last, int state) {
    return &lattice->arrivals[2 * last + (state == BE)];
}

/* Lets the words that end at this unit compete, and forgets those that lose. */
static void admit_words(ptrdiff_t last, int64_t *best, cm_seg_lattice *lattice) {
    for (int state = ME; state <= BE; state += BE - ME) {
        cm_seg_arrival *word = arrival_at(lattice, last, state);
        if (word->length && word->score > best[state])
            best[state] = word->score;
        else
            word->length = 0;
    }
}

/* The recursion lags behind the search for words, so that it can run on between them. Until the
 * path is traced, lattice->path marks the units at which words arrive. */
typedef struct {
    int64_t best[CM_SEG_STATES];
    ptrdiff_t position;
} frontier;

static void catch_up(ptrdiff_t end, frontier *front, cm_seg_lattice *lattice) {
    while (front->position < end) {
        ptrdiff_t first = front->position;
        const uint8_t *mark = memchr(lattice->path + first, 1, (size_t)(end - first));
        front->position = mark ? mark - lattice->path + 1 : end;
        advance(lattice, first, front->position, front->best);
        if (mark) admit_words(front->position - 1, front->best, lattice);
    }
}

/* Offers each dictionary word that starts at unit `first` to the unit where it ends. */
static void offer_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                        ptrdiff_t first, frontier *front, cm_seg_lattice *lattice) {
    cm_seg_arrival open = {0, 0, 0};
    uint32_t node = 0;
    for (ptrdiff_t last = first; last < lattice->count - 1; last++) {
        const cm_seg_branch *branch = cm_seg_descend(dictionary, node, text, lattice->starts[last],
                                                     lattice->starts[last + 1]);
        if (!branch) return;
        node = branch->node;
        ptrdiff_t length = last - first + 1;
        if (branch->value <= 0 || length == 1) continue;
        catch_up(first, front, lattice);
        cm_seg_arrival word = finish_word(lattice, front->best, first, length, &open);
        /* Among kept words, cover the most text with the fewest. */
        word.score += branch->value == CM_SEG_KEEP ? KEEP_BONUS * (2 * length - 1) : branch->value;
        cm_seg_arrival *rival = arrival_at(lattice, last, length == 2 ? BE : ME);
        if (!rival->length || word.score > rival->score) *rival = word;
        lattice->path[last] = 1;
    }
}

/* Walks a few characters down the trie from many units at once, so that the cache misses overlap.
 * Keeps the openers that may start a word, and returns how many. */
static ptrdiff_t sift_openers(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                              const cm_seg_lattice *lattice, ptrdiff_t count, ptrdiff_t *openers) {
    struct {
        uint64_t key;
        ptrdiff_t opener, next;
    } walks[BLOCK];
    uint8_t promising[BLOCK] = {0};
    for (ptrdiff_t n = 0; n < count; n++) {
        ptrdiff_t start = lattice->starts[openers[n]];
        walks[n].key = cm_seg_branch_key(0, cm_seg_character(text, start));
        walks[n].opener = n;
        walks[n].next = start + 1;
        CM_SEG_PREFETCH(dictionary->branches + cm_seg_home(dictionary, walks[n].key));
    }
    ptrdiff_t walking = count, kept = 0;
    for (int depth = 1; depth < FETCHED_DEPTH; depth++) {
        ptrdiff_t left = 0;
        for (ptrdiff_t n = 0; n < walking; n++) {
            const cm_seg_branch *branch = cm_seg_find_branch(dictionary, walks[n].key);
            ptrdiff_t opener = walks[n].opener, next = walks[n].next;
            promising[opener] |= (depth > 1) & (branch->value > 0);
            if (!branch->node || next == text->length) continue;
            walks[left].key = cm_seg_branch_key(branch->node, cm_seg_character(text, next));
            CM_SEG_PREFETCH(dictionary->branches + cm_seg_home(dictionary, walks[left].key));
            walks[left].opener = opener;
            walks[left++].next = next + 1;
        }
        walking = left;
    }
    for (ptrdiff_t n = 0; n < walking; n++) promising[walks[n].opener] = 1;
    for (ptrdiff_t n = 0; n < count; n++) {
        openers[kept] = openers[n];
        kept += promising[n];
    }
    return kept;
}

static int previous_state(const cm_seg_lattice *lattice, ptrdiff_t i, int state) {
    return (lattice->choices[i] >> state & 1) << 2 | state >> 1;
}

#define START                                                                                      \
    {IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, 0}

static int64_t decode_plain(const cm_seg_lattice *shared) {
    const cm_seg_lattice lattice = *shared; /* a copy that the stores cannot alias */
    int64_t best[CM_SEG_STATES] = START;
    advance(shared, 0, lattice.count, best);
    int state = best_state(best);
    int64_t weight = best[state];
    for (ptrdiff_t i = lattice.count - 1; i >= 0; i--) {
        lattice.path[i] = (uint8_t)state;
        state = previous_state(&lattice, i, state);
    }
    return weight;
}

static int64_t decode_with_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                                 cm_seg_lattice *lattice) {
    frontier front = {START, 0};
    memset(lattice->arrivals, 0, 2 * (size_t)lattice->count * sizeof *lattice->arrivals);
    memset(lattice->path, 0, (size_t)lattice->count);
    for (ptrdiff_t first = 0; first < lattice->count - 2; first += BLOCK) {
        ptrdiff_t openers[BLOCK], count = 0;
        for (ptrdiff_t i = first; i < first + BLOCK && i < lattice->count - 2; i++) {
            openers[count] = i;
            count += cm_seg_may_start_word(dictionary, text, lattice->starts[i]);
        }
        if (dictionary->used > CACHED_BRANCHES)
            count = sift_openers(dictionary, text, lattice, count, openers);
        for (ptrdiff_t n = 0; n < count; n++)
            offer_words(dictionary, text, openers[n], &front, lattice);
    }
    catch_up(lattice->count, &front, lattice);
    int state = best_state(front.best);
    int64_t weight = front.best[state];
    for (ptrdiff_t i = lattice->count - 1; i >= 0; i--) {
        const cm_seg_arrival *word = arrival_at(lattice, i, state);
        lattice->path[i] = (uint8_t)state;
        if ((word->length != 0) & ((state & 3) == ME)) {
            for (int left = word->length - 1; left > 0; left--) lattice->path[--i] = MM;
            state = word->from;
        } else {
            state = previous_state(lattice, i, state);
        }
    }
    return weight;
}

static void split_banned_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                               cm_seg_lattice *lattice) {
    ptrdiff_t first = 0;
    for (ptrdiff_t last = 0; last < lattice->count - 1; last++) {
        if (!(lattice->path[last] & 1)) continue;
        const cm_seg_branch *word =
            cm_seg_descend(dictionary, 0, text, lattice->starts[first], lattice->starts[last + 1]);
        if (word && word->value < 0 && word->value >= first - last) {
            lattice->path[first - word->value - 1] |= 1;
            last = first - 1; /* the halves may be banned too */
        } else {
            first = last + 1;
        }
    }
}

int64_t cm_seg_viterbi(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                       cm_seg_lattice *lattice) {
    if (!dictionary || !dictionary->used) return decode_plain(lattice);
    int64_t weight = decode_with_words(dictionary, text, lattice);
    if (dictionary->splits_words) split_banned_words(dictionary, text, lattice);
    return weight;
}

ptrdiff_t cm_seg_word_ends(const cm_seg_lattice *lattice, ptrdiff_t *ends) {
    ptrdiff_t words = 0, units = lattice->count - 1;
    int first = 1;
    for (ptrdiff_t i = 0; i < units; i++) {
        int kind = cm_seg_kind(lattice->units[i]);
        /* Only a word's last unit leaves its offset, so `first` makes it the word's only one. */
        int separates = first & ((kind >= CM_SEG_PUNCTUATION) | (kind == CM_SEG_NAME_DOT));
        ends[words] = lattice->starts[i + 1] ^ -(ptrdiff_t)separates;
        first = lattice->path[i] & 1;
        words += first;
    }
    return words;
}

int64_t cm_seg_shortfall(cm_seg_lattice *lattice) {
    ptrdiff_t length = lattice->count - 1;
    if (length < 2) return 0;
    const int64_t start[CM_SEG_STATES] = START;
    cm_seg_arrival open = {0, 0, 0};
    int64_t whole = finish_word(lattice, start, 0, length, &open).score +
                    step_weight(lattice, length, length == 2 ? BE : ME, 1);
    int64_t best = decode_plain(lattice);
    return best > whole ? best - whole : 0;
}

ptrdiff_t cm_seg_best_split(cm_seg_lattice *lattice) {
    ptrdiff_t split = 0;
    int64_t best = INT64_MIN;
    for (ptrdiff_t i = 0; i < lattice->count - 2; i++) {
        uint8_t forced = lattice->forced[i];
        lattice->forced[i] = 1;
        int64_t weight = decode_plain(lattice);
        lattice->forced[i] = forced;
        if (weight > best) best = weight, split = i + 1;
    }
    return split;
}
