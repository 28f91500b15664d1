/* b's rows, and its columns, each run over several axes, as the windows of a convolution do.
 *
 * Element (k, j) lies at an offset for k plus one for j. The columns are cut into segments, each of
 * which one load reaches and one permutation puts in order. All rows and batches share them.
 */
#define MOST_COLUMNS 2048
/* With so few rows, as in a depthwise convolution, nothing is packed. */
#define DIRECT_ROWS 2
#define CHAINS 4

typedef struct { word rank; const word *shape, *strides; } axes;
typedef struct { mask lanes; word offset, column; } segment;
typedef struct {
    word count, reach, k; /* `reach` elements lie from a row's first to its last */
    word rows[DEPTH];     /* the offsets of the rows from the k-th on */
    segment segments[];   /* one more follows the last, for its column */
} table;

/* They follow the batch's axes in the settings: the rows' axes, then the columns'. */
static axes axes_of(const matmul_settings *s, int is_columns) {
    const word *p = s->rest + 4 * s->rank;
    if (is_columns) p += 1 + 2 * *p;
    return (axes){*p, p + 1, p + 1 + *p};
}

static table *table_in(real *scratch) { return (table *)(scratch + SCRATCH_BYTES * 3 / 4 / WIDE); }

static void find_offsets(word *offsets, axes x, word first, word count) {
    const word size = x.shape[x.rank - 1], step = x.strides[x.rank - 1];
    for (word i = 0; i < count;) {
        word offset = offset_of(first + i, x.rank, x.shape, x.strides);
        for (word end = MIN(count, i + size - (first + i) % size); i < end; offset += step)
            offsets[i++] = offset;
    }
}

static void find_segments(table *t, axes x, word left, word n) {
    word offsets[MOST_COLUMNS];
    find_offsets(offsets, x, left, n);
    t->reach = 1, t->count = 0, t->k = -1;
    for (word axis = 0; axis < x.rank; axis++) t->reach += (x.shape[axis] - 1) * x.strides[axis];
    for (word j = 0; j < n;) {
        segment *s = &t->segments[t->count++];
        *s = (segment){{0}, MIN(offsets[j], MAX(t->reach - LANES, 0)), j};
        const word end = MIN(MIN(n, j + LANES), j - j % TILE_COLUMNS + TILE_COLUMNS);
        for (; j < end && (uint64_t)(offsets[j] - s->offset) < LANES; j++)
            s->lanes[j - s->column] = offsets[j] - s->offset;
    }
    t->segments[t->count].column = n;
}

static void find_rows(table *t, const matmul_settings *s, word k, word depth) {
    if (t->k != k) find_offsets(t->rows, axes_of(s, 0), t->k = k, depth);
}

/* A store spills past its segment, into what a later one overwrites. */
INLINE void pack_panel(const int is_short, word count, real *to, const table *t,
                       const segment *first, const real *b, word depth) {
    const word reach = t->reach;
    segment own[TILE_COLUMNS];
    _Pragma("GCC unroll 5") for (word i = 0; i < count; i++) own[i] = first[i];
    for (word k = 0; k < depth; k++, to += TILE_COLUMNS) {
        const real *row = b + t->rows[k];
        _Pragma("GCC unroll 5") for (word i = 0; i < count; i++) {
            const reals x = is_short ? load_some(row, reach) : load(row + own[i].offset);
            store(to + own[i].column, PERMUTED(x, own[i].lanes));
        }
    }
}

static void pack_windows(real *to, const table *t, const real *b, word depth, word n) {
    const segment *first = t->segments, *end = first;
    for (word j = 0; j < n; j += TILE_COLUMNS, first = end) {
        while (end->column < MIN(j + TILE_COLUMNS, n)) end++;
        real *panel = to + j * depth - j;
        const word count = end - first, fewest = TILE_VECTORS;
        /* A known number of segments stay in registers. */
        if (t->reach < LANES) pack_panel(1, count, panel, t, first, b, depth);
        else if (count == fewest) pack_panel(0, fewest, panel, t, first, b, depth);
        else if (count == fewest + 1) pack_panel(0, fewest + 1, panel, t, first, b, depth);
        else pack_panel(0, count, panel, t, first, b, depth);
    }
}

/* Each lane is computed alone, so the totals can be put in order in place of the terms. */
static void multiply_directly(pass p, const table *t, matrix a, const real *b, real *c) {
    const segment *last = t->segments + t->count - 1;
    for (const segment *s = t->segments; s <= last; s += CHAINS) {
        reals totals[CHAINS];
        const real *starts[CHAINS];
        UNROLLED for (int i = 0; i < CHAINS; i++)
            totals[i] = (reals){0}, starts[i] = b + MIN(s + i, last)->offset;
        for (word k = 0; k < p.depth; k++) {
            const reals factor = splat(a.at[k * a.column]);
            UNROLLED for (int i = 0; i < CHAINS; i++)
                totals[i] = accumulate(factor, load(starts[i] + t->rows[k]), totals[i]);
        }
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            if (s + i > last) break;
            const word count = s[i + 1].column - s[i].column;
            reals total = PERMUTED(totals[i], s[i].lanes);
            if (p.adds) total = load_some(c + s[i].column, count) + total;
            const int may_spill = !p.adds && s[i].column + LANES <= last[1].column;
            if (may_spill) store(c + s[i].column, canonical(total));
            else store_some(c + s[i].column, count, canonical(total));
        }
    }
}

static int is_streamed(const job *j) { return 0; }

static word start_part(const job *j, const part *x) {
    if (!x->is_like_last) find_segments(table_in(x->scratch), axes_of(j->s, 1), x->left, x->n);
    return 0;
}

static void multiply_pass(const job *j, const part *x, word k, pass p) {
    table *t = table_in(x->scratch);
    const word c_row = j->s->c_row;
    find_rows(t, j->s, k, p.depth);
    if (x->m <= DIRECT_ROWS && t->reach >= LANES && (p.is_first || p.adds)) {
        for (word i = 0; i < x->m; i++)
            multiply_directly(p, t, from(x->a, i, k), x->b, x->c + i * c_row);
        return;
    }
    pack_windows(x->scratch, t, x->b, p.depth, x->n);
    sweep_rows(p, x->m, x->n, from(x->a, 0, k), x->scratch, packed_a_in(x->scratch), x->c, c_row);
}
