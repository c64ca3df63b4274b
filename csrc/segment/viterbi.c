#include "viterbi.h"

#include <string.h>

#include "advance.h"

/* Outweighs anything the model can say about one unit and its neighbours. */
#define KEEP_BONUS (1 << 20)

enum { BLOCK = 128, LONGEST_SHORT_WORD = 3 };

static int best_state(const int64_t *best) {
    int state = 0;
    for (int s = 1; s < CM_SEG_STATES; s++) state = best[s] > best[state] ? s : state;
    return state;
}

/* Carries `best` through units [first, end), with `bonuses` if there are any. Each run works
 * relative to the leading state. One that trails by CM_SEG_IMPOSSIBLE can never catch up. */
static void advance(cm_seg_lattice *lattice, const cm_seg_bonus *bonuses, ptrdiff_t first,
                    ptrdiff_t end, int64_t *best) {
    for (; first < end; first += CM_SEG_RUN) {
        int64_t lead = best[0];
        for (int s = 1; s < CM_SEG_STATES; s++) lead = best[s] > lead ? best[s] : lead;
        int32_t relative[CM_SEG_STATES];
        for (int s = 0; s < CM_SEG_STATES; s++)
            relative[s] =
                (int32_t)(best[s] - lead > CM_SEG_IMPOSSIBLE ? best[s] - lead : CM_SEG_IMPOSSIBLE);
        advance_run(lattice, bonuses, first, end - first < CM_SEG_RUN ? end : first + CM_SEG_RUN,
                    relative);
        for (int s = 0; s < CM_SEG_STATES; s++) best[s] = lead + relative[s];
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
        advance(lattice, lattice->bonuses, first, front->position, front->best);
        if (mark) admit_words(front->position - 1, front->best, lattice);
    }
}

/* Among kept words, cover the most text with the fewest. */
static int32_t bonus_of(int32_t value, ptrdiff_t units) {
    return value == CM_SEG_KEEP ? KEEP_BONUS * (2 * (int32_t)units - 1) : value;
}

/* Whether the two or more characters from unit `first` on can have a cm_seg_bonus: they are a unit
 * each, and the model may join them. */
static int is_short_word(const cm_seg_lattice *lattice, ptrdiff_t first, ptrdiff_t characters) {
    if (characters > LONGEST_SHORT_WORD) return 0;
    return (lattice->starts[first + characters] - lattice->starts[first] == characters) &
           !(lattice->forced[first] | lattice->forced[first + characters - 2]);
}

/* Offers each word that starts at unit `first`, and is not short, to the unit where it ends. */
static void offer_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                        ptrdiff_t first, frontier *front, cm_seg_lattice *lattice) {
    cm_seg_arrival open = {0, 0, 0};
    ptrdiff_t start = lattice->starts[first], last = first;
    const cm_seg_branch root = {UINT64_MAX, cm_seg_first_node(text, start), 0}, *branch = &root;
    catch_up(first, front, lattice);
    for (ptrdiff_t end = start + 2; end <= text->length; end++) {
        uint64_t key = cm_seg_branch_key(branch->node, text, end - 1);
        if (!cm_seg_may_follow(branch, key)) return;
        branch = cm_seg_find_branch(dictionary, key);
        last += lattice->starts[last + 1] < end;
        if (is_short_word(lattice, first, end - start) || branch->value <= 0 ||
            lattice->starts[last + 1] != end || last == first)
            continue;
        ptrdiff_t length = last - first + 1;
        cm_seg_arrival word = finish_word(lattice, front->best, first, length, &open);
        word.score += bonus_of(branch->value, length);
        if (!lattice->path[last])
            arrival_at(lattice, last, ME)->length = arrival_at(lattice, last, BE)->length = 0;
        lattice->path[last] = 1;
        cm_seg_arrival *rival = arrival_at(lattice, last, length == 2 ? BE : ME);
        if (!rival->length || word.score > rival->score) *rival = word;
    }
}

/* A look-up that is under way. */
typedef struct {
    uint64_t key;
    size_t home;
    ptrdiff_t unit; /* where it started */
} walk;

/* Starts to fetch the key's bucket if it is wanted, without a jump that could be mispredicted. */
static inline walk set_out(const cm_seg_dictionary *dictionary, uint64_t key, ptrdiff_t unit,
                           size_t wanted) {
    size_t home = cm_seg_home(dictionary, key) & (0 - wanted);
    CM_PREFETCH(dictionary->branches + home);
    return (walk){key, home, unit};
}

/* Finishes a look-up and starts the one through character `next`. Returns whether that is wanted.
 */
static inline size_t take_step(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                               ptrdiff_t next, walk *step, int32_t *value) {
    const cm_seg_branch *branch = cm_seg_search_from(dictionary, step->home, step->key);
    *value = branch->value > 0 ? branch->value : 0;
    if (next == text->length) return 0;
    uint64_t key = cm_seg_branch_key(branch->node, text, next);
    size_t wanted = (size_t)cm_seg_may_follow(branch, key);
    *step = set_out(dictionary, key, step->unit, wanted);
    return wanted;
}

/* Walks three characters down the trie from all of units [first, end) at once, so that the cache
 * misses overlap. Records the bonuses of short words, and sets opens[i - first] if another may
 * start at unit i. */
static void find_words(const cm_seg_dictionary *dictionary, const cm_seg_text *source,
                       const cm_seg_lattice *shared, ptrdiff_t first, ptrdiff_t end,
                       uint8_t *opens) {
    const cm_seg_text text = *source; /* copies that the stores cannot alias */
    const cm_seg_lattice lattice = *shared;
    walk walks[BLOCK];
    size_t pairs = 0, triples = 0;
    int32_t value;
    for (ptrdiff_t i = first; i < end; i++) {
        ptrdiff_t start = lattice.starts[i];
        uint64_t key = cm_seg_branch_key(cm_seg_first_node(&text, start), &text, start + 1);
        size_t wanted = (size_t)cm_seg_may_start_word(dictionary, key);
        walks[pairs] = set_out(dictionary, key, i, wanted);
        pairs += wanted;
    }
    for (size_t n = 0; n < pairs; n++) {
        walk step = walks[n];
        size_t wanted = take_step(dictionary, &text, lattice.starts[step.unit] + 2, &step, &value);
        int is_short = is_short_word(&lattice, step.unit, 2);
        lattice.bonuses[step.unit + 1].of_two = bonus_of(value, 2) & -is_short;
        opens[step.unit - first] = (uint8_t)((value > 0) & !is_short);
        walks[triples] = step;
        triples += wanted;
    }
    for (size_t n = 0; n < triples; n++) {
        walk step = walks[n];
        size_t wanted = take_step(dictionary, &text, lattice.starts[step.unit] + 3, &step, &value);
        int is_short = is_short_word(&lattice, step.unit, 3);
        lattice.bonuses[step.unit + 2].of_three = bonus_of(value, 3) & -is_short;
        opens[step.unit - first] |= (uint8_t)(wanted | (size_t)((value > 0) & !is_short));
    }
}

static int previous_state(const cm_seg_lattice *lattice, ptrdiff_t i, int state) {
    return (lattice->choices[i] >> state & 1) << 2 | state >> 1;
}

#define NEVER CM_SEG_IMPOSSIBLE
#define START {NEVER, NEVER, NEVER, NEVER, NEVER, NEVER, NEVER, 0}

static int64_t decode_plain(cm_seg_lattice *shared) {
    const cm_seg_lattice lattice = *shared; /* a copy that the stores cannot alias */
    int32_t early[CM_SEG_STATES] = START; /* the first run, which is often all, needs no rebasing */
    advance_run(shared, NULL, 0, lattice.count < CM_SEG_RUN ? lattice.count : CM_SEG_RUN, early);
    int64_t best[CM_SEG_STATES];
    for (int s = 0; s < CM_SEG_STATES; s++) best[s] = early[s];
    for (ptrdiff_t i = 0; i < lattice.count && lattice.count > CM_SEG_RUN; i += CM_SEG_STRETCH) {
        if (cm_seg_must_stop(&shared->watch, i)) return 0;
        ptrdiff_t end = lattice.count - i < CM_SEG_STRETCH ? lattice.count : i + CM_SEG_STRETCH;
        advance(shared, NULL, i ? i : CM_SEG_RUN, end, best);
    }
    int state = best_state(best);
    int64_t weight = best[state];
    for (ptrdiff_t i = lattice.count - 1; i >= 0; i--) {
        lattice.path[i] = (uint8_t)state;
        state = previous_state(&lattice, i, state);
    }
    return weight;
}

static int64_t decode_with_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                                 cm_seg_lattice *shared) {
    const cm_seg_lattice lattice = *shared; /* a copy that the stores cannot alias */
    frontier front = {START, 0};
    memset(lattice.bonuses, 0, (size_t)lattice.count * sizeof *lattice.bonuses);
    memset(lattice.path, 0, (size_t)lattice.count);
    lattice.starts[lattice.count] = 0; /* no short word reaches past the closing boundary */
    for (ptrdiff_t first = 0; first < lattice.count - 2; first += BLOCK) {
        if (cm_seg_must_stop(&shared->watch, first)) return 0;
        ptrdiff_t end = lattice.count - 2 - first < BLOCK ? lattice.count - 2 : first + BLOCK;
        uint8_t opens[BLOCK + 1] = {0};
        find_words(dictionary, text, shared, first, end, opens);
        for (const uint8_t *at = opens; (at = memchr(at, 1, (size_t)(opens + BLOCK - at))); at++)
            offer_words(dictionary, text, first + (at - opens), &front, shared);
        if (first - front.position > CM_SEG_RUN) catch_up(first, &front, shared);
    }
    catch_up(lattice.count, &front, shared);
    int state = best_state(front.best);
    int64_t weight = front.best[state];
    for (ptrdiff_t i = lattice.count - 1; i >= 0; i--) {
        const cm_seg_arrival *word = arrival_at(&lattice, i, state);
        int arrived = lattice.path[i] && (state & 3) == ME && word->length;
        lattice.path[i] = (uint8_t)state;
        if (arrived) {
            for (int left = word->length - 1; left > 0; left--) lattice.path[--i] = MM;
            state = word->from;
        } else {
            state = previous_state(&lattice, i, state);
        }
    }
    return weight;
}

static void split_banned_words(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                               cm_seg_lattice *lattice) {
    ptrdiff_t first = 0;
    for (ptrdiff_t last = 0; last < lattice->count - 1; last++) {
        if (cm_seg_must_stop(&lattice->watch, last)) return;
        if (!(lattice->path[last] & 1)) continue;
        int32_t value =
            cm_seg_word_value(dictionary, text, lattice->starts[first], lattice->starts[last + 1]);
        if (value < 0 && value >= first - last) {
            lattice->path[first - value - 1] |= 1;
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
    if (dictionary->splits_words && !lattice->watch.stopped)
        split_banned_words(dictionary, text, lattice);
    return weight;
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
