/* Attention and its gradients, a block of rows at a time, with the bits of the plain formula.
 *
 * Each row has all its scores at once. The gradients of the keys and values are blocked products
 * over the rows, so they take PRODUCT_BLOCK rows at a time.
 *
 * The keys that a mask hides from a whole block are skipped. Their terms are zeros, if the operands
 * are moderate, and a zero can change no total but -0. So after a result of -0 nothing is skipped.
 */
#define FORWARD_ROWS 96
#define GROUP_BYTES (16 << 10)
#define MODERATE 0x1p32
#define HIDDEN (-(real)__builtin_inf())

enum { NO_MASK, CHOOSING, ADDING };
/* The operands come in this order, but for those that a call lacks. */
enum { QUERY, KEY, VALUE, MASK, GRAD, RESULT, KEY_GRAD, VALUE_GRAD, OPERANDS };
/* The rest is the batch's shape, then each operand's strides. */
typedef struct {
    word cost, matmul;
    double scale;
    word is_causal, mask_kind, is_backward, rows, keys, depth, width, rank, rest[];
} settings;
/* Of one head: the first row that has not added its share to each gradient. */
typedef struct { word values, keys, has_skipped; } turns;
/* With `turns`, an item of the gradients is a block of rows, and without them a whole head. */
typedef struct { crew crew; const settings *s; char *const *operands; turns *turns; } job;
typedef struct { const job *j; const settings *s; matrix x[OPERANDS]; } head;
/* Rows from `top` on, and the keys before `seen`. Rows of scores are `pitch` apart. */
typedef struct { word top, rows, seen, pitch; } block;

static head head_of(const job *j, word batch) {
    const settings *s = j->s;
    head h = {j, s};
    for (int i = 0, given = 0; i < OPERANDS; i++) {
        if (i == MASK ? !s->mask_kind : i >= GRAD && i != RESULT && !s->is_backward) continue;
        const word *steps = s->rest + s->rank + given * (s->rank + 2);
        const word size = i == MASK && s->mask_kind == CHOOSING ? 1 : WIDE;
        const char *at = j->operands[given++] + offset_of(batch, s->rank, s->rest, steps) * size;
        h.x[i] = (matrix){(const real *)at, steps[s->rank], steps[s->rank + 1]};
    }
    return h;
}

INLINE int holds(const int is_minus_zero, matrix x, word rows, word columns) {
    mask found = {0};
    for (word i = 0; i < rows; i++)
        for (word j = 0; j < columns; j += LANES) {
            const real *p = from(x, i, j).at;
            const word left = columns - j;
            const reals v = x.column == 1 ? load_some(p, left) : gather(p, x.column, left);
            if (is_minus_zero) found |= (mask)((mask)v == (mask)splat(-0.0));
            else found |= ~((mask)(v < (real)MODERATE) & (mask)(v > (real)-MODERATE));
        }
    return any(found);
}

static int has_minus_zero(matrix x, word rows, word columns) { return holds(1, x, rows, columns); }
static int is_moderate(matrix x, word rows, word columns) { return !holds(0, x, rows, columns); }

static const uint8_t *choices(const head *h, word row) {
    return (const uint8_t *)h->x[MASK].at + row * h->x[MASK].row;
}

/* Long rows a power of two apart would compete for the same sets of the cache. */
static word pitch_of(word keys) { return (CEIL_DIV(keys, LANES) | (keys >= 16 * LANES)) * LANES; }

static block block_at(const head *h, word top, word rows, int skips) {
    const settings *s = h->s;
    rows = MIN(rows, s->rows - top);
    word seen = s->keys;
    if (skips && s->is_causal && s->mask_kind != ADDING) seen = MIN(seen, top + rows);
    if (skips && s->mask_kind == CHOOSING) {
        word most = 1;
        for (word i = top + rows - 1; i >= top; i--) {
            word end = seen;
            while (end > most && !choices(h, i)[end - 1]) end--;
            most = end;
        }
        seen = most;
    }
    return (block){top, rows, seen, pitch_of(seen)};
}

/* Which of a row's keys, from the j-th on, come before `end` and are not hidden by the mask. */
INLINE mask visible(const uint8_t *chosen, word j, word end) {
    mask index = {0};
    UNROLLED EACH(i) index[i] = i;
    const mask before = (mask)(index < (int)MIN(MAX(end - j, 0), LANES));
    if (!chosen) return before;
    return from_bytes(end - j >= LANES ? load_u8(chosen + j) : load_some_u8(chosen + j, end - j));
}

static word end_of(const settings *s, block b, word row) {
    return s->is_causal ? MIN(b.seen, row + 1) : b.seen;
}

/* It uses up the terms. */
static real sum_of(real *x, word count) {
    do {
        for (word i = 0; i < count; i += SUM_BLOCK)
            x[i / SUM_BLOCK] = reduce_row(0, x + i, 1, MIN(count - i, SUM_BLOCK));
    } while ((count = CEIL_DIV(count, SUM_BLOCK)) > 1);
    return x[0];
}

/* Scale and mask a row of scores. It gives their maximum. */
static real masked_row(const head *h, block b, word row, real *x) {
    const settings *s = h->s;
    const uint8_t *chosen = s->mask_kind == CHOOSING ? choices(h, row) : 0;
    const real *added = s->mask_kind == ADDING ? from(h->x[MASK], row, 0).at : 0;
    const word end = end_of(s, b, row);
    const reals scale = splat(s->scale);
    reals top = splat(HIDDEN);
    mask is_nan = {0};
    for (word j = 0; j < b.seen; j += LANES) {
        reals v = load(x + j) * scale;
        if (chosen || j + LANES > end) v = choose(visible(chosen, j, end), v, splat(HIDDEN));
        if (added) v += load_some(added + j, b.seen - j);
        store(x + j, v);
        top = OF_REALS(most)(v, top), is_nan |= (mask)(v != v);
    }
    return folded(1, (reals)((mask)top | is_nan));
}

/* The softmax of a block's scores. `terms` has room for a row. */
static void find_weights(const head *h, block b, real *weights, real *terms) {
    const word padded = CEIL_DIV(b.seen, LANES) * LANES;
    const word group = MIN(MAX(GROUP_BYTES / WIDE / padded, 1), FORWARD_ROWS);
    blocked_product(&h->j->crew, (matrix){weights, b.pitch}, from(h->x[QUERY], b.top, 0),
                    transposed(h->x[KEY]), b.rows, b.seen, h->s->depth, 0);
    for (word first = 0; first < b.rows; first += group) {
        const word rows = MIN(b.rows - first, group);
        real *x = weights + first * b.pitch, tops[FORWARD_ROWS];
        for (word i = 0; i < rows; i++)
            tops[i] = masked_row(h, b, b.top + first + i, x + i * b.pitch);
        for (word i = 0; i < rows; i++)
            for (real *p = x + i * b.pitch, *end = p + b.pitch; p < end; p += LANES)
                store(p, load(p) - tops[i]);
        /* The exponential, of the group as one long row. */
        loop_0((char *const[]){(char *)x, (char *)x}, (word[2]){0}, 0, 1, rows * b.pitch);
        for (word i = 0; i < rows; i++, x += b.pitch) {
            word blocks = 0;
            for (word j = 0; j < padded; j += SUM_BLOCK)
                terms[blocks++] = reduce_row(0, x + j, 1, MIN(padded - j, SUM_BLOCK));
            const reals total = splat(blocks > 1 ? sum_of(terms, blocks) : terms[0]);
            if (tops[i] == HIDDEN) memset(x, 0, padded * WIDE);
            else for (word j = 0; j < padded; j += LANES) store(x + j, load(x + j) / total);
        }
    }
}

static void forward(const crew *w, word item, void *memory) {
    const job *j = (const job *)w;
    const settings *s = j->s;
    const word blocks = CEIL_DIV(s->rows, FORWARD_ROWS);
    const head h = head_of(j, item / blocks);
    real *weights = (real *)memory + pitch_of(s->keys);
    /* The longest go first, so that the threads end together. */
    const word top = (blocks - 1 - item % blocks) * FORWARD_ROWS;
    const matrix result = from(h.x[RESULT], top, 0);
    for (int skips = 1;; skips = 0) {
        const block b = block_at(&h, top, FORWARD_ROWS, skips);
        if (!is_moderate(from(h.x[VALUE], b.seen, 0), s->keys - b.seen, s->width)) continue;
        find_weights(&h, b, weights, memory);
        blocked_product(w, result, (matrix){weights, b.pitch, 1}, h.x[VALUE], b.rows, s->width,
                        b.seen, 0);
        if (b.seen == s->keys || !has_minus_zero(result, b.rows, s->width)) return;
    }
}

/* From the gradient of a row of weights to that of its products. */
static void pull_back_row(const head *h, block b, word row, const real *weights, real *grad,
                          real *terms) {
    const uint8_t *chosen = h->s->mask_kind == CHOOSING ? choices(h, row) : 0;
    const word end = end_of(h->s, b, row);
    for (word j = 0; j < b.seen; j += LANES) store(terms + j, load(grad + j) * load(weights + j));
    const reals total = splat(sum_of(terms, b.seen)), scale = splat(h->s->scale);
    for (word j = 0; j < b.seen; j += LANES) {
        reals v = load(weights + j) * (load(grad + j) - total);
        if (chosen || j + LANES > end) v = choose(visible(chosen, j, end), v, (reals){0});
        store(grad + j, v * scale);
    }
}

int sched_yield(void);

/* Add a block's share to the gradient of the keys or of the values, after the blocks before it.
 * Those are earlier items, so each already has a thread. */
static void add_share(const head *h, block b, word *turn, matrix total, const real *x, matrix other,
                      word n) {
    while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != b.top) sched_yield();
    blocked_product(&h->j->crew, total, (matrix){x, 1, b.pitch}, from(other, b.top, 0), b.seen, n,
                    b.rows, b.top > 0);
    for (word i = b.seen; b.top == 0 && i < h->s->keys; i++)
        memset((real *)from(total, i, 0).at, 0, n * WIDE);
    __atomic_store_n(turn, b.top + b.rows, __ATOMIC_RELEASE);
}

static void pull_back(const head *h, word top, word end, turns *t, real *terms, int skips) {
    const settings *s = h->s;
    const crew *w = &h->j->crew;
    for (; top < end; top += PRODUCT_BLOCK) {
        const block b = block_at(h, top, PRODUCT_BLOCK, skips);
        real *weights = terms + b.pitch, *grads = weights + b.rows * b.pitch;
        if (b.seen < s->keys) __atomic_store_n(&t->has_skipped, 1, __ATOMIC_RELAXED);
        find_weights(h, b, weights, terms);
        add_share(h, b, &t->values, h->x[VALUE_GRAD], weights, h->x[GRAD], s->width);
        blocked_product(w, (matrix){grads, b.pitch}, from(h->x[GRAD], top, 0),
                        transposed(h->x[VALUE]), b.rows, b.seen, s->width, 0);
        for (word i = 0; i < b.rows; i++)
            pull_back_row(h, b, top + i, weights + i * b.pitch, grads + i * b.pitch, terms);
        blocked_product(w, from(h->x[RESULT], top, 0), (matrix){grads, b.pitch, 1}, h->x[KEY],
                        b.rows, s->depth, b.seen, 0);
        add_share(h, b, &t->keys, h->x[KEY_GRAD], grads, h->x[QUERY], s->depth);
    }
}

static void backward(const crew *w, word item, void *memory) {
    const job *j = (const job *)w;
    const settings *s = j->s;
    const word heads = product(s->rank, s->rest), top = item / heads * PRODUCT_BLOCK;
    const word end = j->turns ? MIN(top + PRODUCT_BLOCK, s->rows) : s->rows;
    const head h = head_of(j, item % heads);
    const int skips = (s->is_causal || s->mask_kind == CHOOSING) &&
                      __builtin_fabs(s->scale) < MODERATE && s->depth < 1 << 30 &&
                      is_moderate(h.x[QUERY], s->rows, s->depth) &&
                      is_moderate(h.x[KEY], s->keys, s->depth) &&
                      is_moderate(h.x[VALUE], s->keys, s->width) &&
                      is_moderate(h.x[GRAD], s->rows, s->width);
    turns *t = j->turns ? &j->turns[item % heads] : &(turns){0};
    pull_back(&h, top, end, t, memory, skips);
    if (end == s->rows && t->has_skipped &&
        (has_minus_zero(h.x[RESULT], s->rows, s->depth) ||
         has_minus_zero(h.x[KEY_GRAD], s->keys, s->depth) ||
         has_minus_zero(h.x[VALUE_GRAD], s->keys, s->width)))
        pull_back(&h, 0, s->rows, &(turns){0}, memory, 0);
}

void ik_attention(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    const word heads = product(s->rank, s->rest), threads = team->threads(s->cost);
    const int takes_turns = s->is_backward && heads % threads && heads < 4 * threads;
    const word height = !s->is_backward ? FORWARD_ROWS : takes_turns ? PRODUCT_BLOCK : s->rows;
    const word rows = s->is_backward ? 2 * MIN(s->rows, PRODUCT_BLOCK) : MIN(s->rows, FORWARD_ROWS);
    turns each[takes_turns ? heads : 1];
    memset(each, 0, sizeof each);
    job j = {{s->is_backward ? backward : forward, (step_fn)s->matmul, team,
              heads * CEIL_DIV(s->rows, height), (rows + 1) * pitch_of(s->keys) * WIDE},
             s, operands, takes_turns ? each : 0};
    run_crew(&j.crew, s->cost);
}
