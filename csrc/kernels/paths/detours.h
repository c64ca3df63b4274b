/* The queue of paths that may yet be among the n best. */

/* The path that follows path `parent` after `row`, is in `state` there, and gets there by the best
 * way. It scores `loss` less than the best path. */
typedef struct {
    double loss;
    ptrdiff_t parent, row, state;
} detour;

/* A binary heap with room for twice what can still be wanted. */
typedef struct {
    detour *items;
    ptrdiff_t size, wanted;
    double cutoff; /* enough detours are known to lose no more than this */
} queue;

/* A total order, so that ties fall the same way on every platform. */
CM_INLINE int precedes(const detour *a, const detour *b) {
    if (a->loss != b->loss) return a->loss < b->loss;
    if (a->parent != b->parent) return a->parent < b->parent;
    return a->row != b->row ? a->row > b->row : a->state < b->state;
}

static detour pop_best(queue *q) {
    detour best = q->items[0], moved = q->items[--q->size];
    ptrdiff_t hole = 0;
    for (ptrdiff_t child = 1; child < q->size; hole = child, child = 2 * child + 1) {
        child += child + 1 < q->size && precedes(&q->items[child + 1], &q->items[child]);
        if (!precedes(&q->items[child], &moved)) break;
        q->items[hole] = q->items[child];
    }
    q->items[hole] = moved;
    return best;
}

/* Keeps the wanted number of best detours, in order, which is a heap too. */
static void trim(queue *q, detour *spare) {
    ptrdiff_t kept = smaller(q->size, q->wanted);
    for (ptrdiff_t i = 0; i < kept; i++) spare[i] = pop_best(q);
    memcpy(q->items, spare, (size_t)kept * sizeof(detour));
    q->size = kept;
    if (kept && kept == q->wanted) q->cutoff = q->items[kept - 1].loss;
}

static void push(queue *q, detour item, detour *spare) {
    ptrdiff_t hole = q->size++;
    for (; hole && precedes(&item, &q->items[(hole - 1) / 2]); hole = (hole - 1) / 2)
        q->items[hole] = q->items[(hole - 1) / 2];
    q->items[hole] = item;
    if (q->size >= 2 * q->wanted) trim(q, spare);
}
