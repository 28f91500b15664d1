/* b's rows, and its columns, each run over several axes, as the windows of a convolution do.
 *
 * Element (k, j) lies at an offset for k plus one for j. To be packed, the columns or else the rows
 * are cut into segments, each of which one load reaches and one permutation puts in order. Where a
 * line of columns fills its vectors, or a has few rows, nothing is packed.
 */
#define MOST_COLUMNS 2048
/* Packing a vector takes as long as this many fmas. */
#define PACKING 5
/* The vectors in a tile of one row, as in a depthwise convolution. */
#define CHAINS 8

typedef struct { word rank; const word *shape, *strides; } axes;
typedef struct { mask lanes; word offset, column; } segment;
typedef enum { UNPACKED, BY_COLUMNS, BY_ROWS } method;
typedef struct {
    method method;
    word count;                 /* of the segments, or else of the columns in a vector */
    word reach, k;              /* `reach` elements lie from the segments' first to their last */
    word rows[DEPTH];           /* the offsets of the rows from the k-th on */
    word columns[MOST_COLUMNS]; /* those of the part's columns, if it is packed */
    segment segments[];         /* one more follows the last, for its column */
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

static word reach_of(axes x) {
    word reach = 1;
    for (word axis = 0; axis < x.rank; axis++) reach += (x.shape[axis] - 1) * x.strides[axis];
    return reach;
}

static void find_segments(table *t, const word *offsets, word n) {
    t->count = 0;
    for (word j = 0; j < n;) {
        segment *s = &t->segments[t->count++];
        *s = (segment){{0}, MIN(offsets[j], MAX(t->reach - LANES, 0)), j};
        const word end = MIN(MIN(n, j + LANES), j - j % TILE_COLUMNS + TILE_COLUMNS);
        for (; j < end && (uint64_t)(offsets[j] - s->offset) < LANES; j++)
            s->lanes[j - s->column] = offsets[j] - s->offset;
    }
    t->segments[t->count].column = n;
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

/* The rows' segments, of LANES columns at a time, are transposed. */
static void pack_by_rows(real *to, const table *t, const real *b, word depth, word n) {
    for (word j = 0; j < n; j += LANES) {
        real *panel = to + (j - j % TILE_COLUMNS) * depth + j % TILE_COLUMNS;
        word columns[LANES];
        EACH(i) columns[i] = t->columns[MIN(j + i, n - 1)];
        for (const segment *s = t->segments; s < t->segments + t->count; s++) {
            const word count = s[1].column - s->column;
            const real *start = b + s->offset;
            real *rows = panel + s->column * TILE_COLUMNS;
            reals x[LANES];
            UNROLLED EACH(i) x[i] = load(start + columns[i]), x[i] = PERMUTED(x[i], s->lanes);
            transpose(x);
            UNROLLED EACH(i) if (i < count) store(rows + i * TILE_COLUMNS, x[i]);
        }
    }
}

/* Some vectors, each of which has `count` columns of one line. */
typedef struct {
    mask lanes; /* where a vector has its columns, unless it starts early to end in time */
    const real *start[CHAINS];
    word early[CHAINS], column[CHAINS], count[CHAINS], n;
    const word *rows;
} strip;

OUTLINE void finish_some(int adds, real *c, word count, reals total) {
    store_some(c, count, canonical(adds ? load_some(c, count) + total : total));
}

/* Each lane is computed alone, so the totals can be put in order in place of the terms. */
INLINE void unpacked_tile(const int rows, const int vectors, pass p, const strip *s, matrix a,
                          real *c, word c_row) {
    reals totals[TILE_ROWS][CHAINS];
    const real *starts[CHAINS], *x = a.at;
    UNROLLED for (int j = 0; j < vectors; j++) {
        starts[j] = s->start[j];
        UNROLLED for (int i = 0; i < rows; i++) totals[i][j] = (reals){0};
    }
    for (const word *k = s->rows, *end = k + p.depth; k < end; k++, x += a.column) {
        reals row[CHAINS];
        UNROLLED for (int j = 0; j < vectors; j++) row[j] = load(starts[j] + *k);
        UNROLLED for (int i = 0; i < rows; i++) {
            const reals factor = splat(x[i * a.row]);
            UNROLLED for (int j = 0; j < vectors; j++)
                totals[i][j] = accumulate(factor, row[j], totals[i][j]);
        }
    }
    UNROLLED for (int j = 0; j < vectors; j++) {
        const word count = s->count[j];
        const mask lanes = (s->lanes + (int)s->early[j]) & (LANES - 1);
        /* A store may spill into what a later vector overwrites. */
        const int is_whole = count == LANES || (!p.adds && s->column[j] + LANES <= s->n);
        real *to = c + s->column[j];
        if (!count) break;
        if (is_whole) {
            UNROLLED for (int i = 0; i < rows; i++)
                store(to + i * c_row, finished(p, PERMUTED(totals[i][j], lanes), to + i * c_row));
        } else {
            UNROLLED for (int i = 0; i < rows; i++)
                finish_some(p.adds, to + i * c_row, count, PERMUTED(totals[i][j], lanes));
        }
    }
}

#define UNPACKED_TILE(name, rows, vectors) \
    OUTLINE void name(const pass *p, const strip *s, const matrix *a, real *c, word c_row) { \
        unpacked_tile(rows, vectors, *p, s, *a, c, c_row); \
    }
UNPACKED_TILE(six_rows, TILE_ROWS, TILE_VECTORS)
UNPACKED_TILE(four_rows, 4, TILE_VECTORS)
UNPACKED_TILE(one_row, 1, TILE_VECTORS)
UNPACKED_TILE(one_long_row, 1, CHAINS)

static void multiply_unpacked(pass p, const table *t, axes columns, const part *x, matrix a,
                              word c_row) {
    const word last = columns.rank - 1, size = columns.shape[last], step = columns.strides[last];
    const word each = t->count, latest = t->reach - LANES, m = x->m, n = x->n;
    const int vectors = m < 4 ? CHAINS : TILE_VECTORS;
    word line = x->left ? x->left / size : 0, place = x->left - line * size;
    word start = offset_of(line, last, columns.shape, columns.strides);
    strip s;
    s.lanes = lane_numbers() * (int)step, s.n = n, s.rows = t->rows;
    for (word column = 0; column < n;) {
        for (int j = 0; j < vectors; j++) {
            const word offset = start + place * step;
            const word count = MIN(MIN(each, size - place), n - column);
            s.start[j] = x->b + MIN(offset, latest), s.early[j] = MAX(offset - latest, 0);
            s.column[j] = column, s.count[j] = count;
            column += count, place += count;
            if (place == size && column < n)
                place = 0, start = offset_of(++line, last, columns.shape, columns.strides);
        }
        for (word i = 0, rows; i < m; i += rows) {
            rows = rows_of(m - i), rows = rows == TILE_ROWS ? rows : rows >= 4 ? 4 : 1;
            const matrix own = from(a, i, 0);
            const int is_long = vectors > TILE_VECTORS && s.count[TILE_VECTORS];
            const __auto_type single = is_long ? one_long_row : one_row;
            const __auto_type take = rows == TILE_ROWS ? six_rows : rows == 4 ? four_rows : single;
            take(&p, &s, &own, x->c + i * c_row, c_row);
        }
    }
}

static method method_of(const matmul_settings *s) {
    const axes rows = axes_of(s, 0), columns = axes_of(s, 1);
    const word size = columns.shape[columns.rank - 1], step = columns.strides[columns.rank - 1];
    /* Totals that another pass stored would have to be put out of order again. */
    if (step > 0 && (s->block || s->k <= DEPTH) && reach_of(columns) >= LANES) {
        const word lanes = CEIL_DIV(size, CEIL_DIV(LANES, step)) * LANES;
        if (s->m < 3 || lanes * s->m <= size * (s->m + PACKING)) return UNPACKED;
    }
    for (word axis = 0; axis < rows.rank; axis++)
        if (rows.strides[axis] < 0) return BY_COLUMNS;
    /* As in the gradient of the weights, whose columns are the few taps of each channel. */
    const word length = rows.shape[rows.rank - 1], apart = rows.strides[rows.rank - 1];
    const int is_longer = size < LANES / 2 && apart && apart <= 2 && length > size;
    return is_longer && reach_of(rows) >= LANES ? BY_ROWS : BY_COLUMNS;
}

static int is_streamed(const job *j) { return j->s->m < 3 && method_of(j->s) == UNPACKED; }

static word start_part(const job *j, const part *x) {
    if (x->is_like_last) return 0;
    const axes columns = axes_of(j->s, 1);
    table *t = table_in(x->scratch);
    t->method = method_of(j->s), t->k = -1;
    t->reach = reach_of(axes_of(j->s, t->method != BY_ROWS));
    if (t->method == UNPACKED) t->count = CEIL_DIV(LANES, columns.strides[columns.rank - 1]);
    else find_offsets(t->columns, columns, x->left, x->n);
    if (t->method == BY_COLUMNS) find_segments(t, t->columns, x->n);
    return 0;
}

static void multiply_pass(const job *j, part *x, word k, pass p) {
    table *t = table_in(x->scratch);
    const matrix a = from(x->a, 0, k);
    if (t->k != k) {
        find_offsets(t->rows, axes_of(j->s, 0), t->k = k, p.depth);
        if (t->method == BY_ROWS) find_segments(t, t->rows, p.depth);
    }
    if (t->method == UNPACKED) return multiply_unpacked(p, t, axes_of(j->s, 1), x, a, j->s->c_row);
    (t->method == BY_ROWS ? pack_by_rows : pack_windows)(x->scratch, t, x->b, p.depth, x->n);
    sweep_rows(j, x, p, 0, k);
}
