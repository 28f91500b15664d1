/* The tiles of a matrix product, and the packing of its operands. matmul.c has the order. */
#ifdef __aarch64__
#define HAS_32_REGISTERS 1
#else
#define HAS_32_REGISTERS (VECTOR_BYTES == 64)
#endif

/* A tile of totals fills most of the registers. */
#define TILE_ROWS 6
#define TILE_VECTORS (HAS_32_REGISTERS ? 4 : 2)
#define TILE_COLUMNS (TILE_VECTORS * LANES)
#define FEW_ROWS 4
#define THIN_ROWS (2 * LANES)
#define THIN_COLUMNS MAX(LANES / 4, 1)
#define DEPTH 256
#define BLOCK_BYTES (512 << 10)
#define PACKED_ROWS (16 * TILE_ROWS)
/* Padded, so that packed panels of a fall in different sets of the cache. */
#define PACKED_DEPTH (DEPTH + 8)

typedef struct { word depth; int is_first, is_last, adds; } pass;

INLINE reals finished(pass p, reals total, const real *c) {
    if (p.adds) total = load(c) + total;
    return p.is_last ? canonical(total) : total;
}

INLINE void tile(const int rows, const int vectors, reals (*const take)(reals, reals, reals),
                 pass p, matrix a, const real *b, word b_row, real *c, word c_row) {
    reals totals[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++)
            totals[i][j] = p.is_first || p.adds ? (reals){0} : load(c + i * c_row + j * LANES);
        __builtin_prefetch(c + i * c_row + 2 * TILE_COLUMNS - 1, 1);
    }
    const real *x = a.at;
    _Pragma("GCC unroll 4") for (word k = 0; k < p.depth; k++, x += a.column, b += b_row) {
        reals row[TILE_VECTORS];
        /* The next rows of a, which may be weights that no cache holds. */
        if (VECTOR_BYTES == 64) __builtin_prefetch(x + (rows + (k & 7)) * a.row, 0, 2);
        UNROLLED for (int j = 0; j < vectors; j++) row[j] = load(b + j * LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            reals factor = splat(x[i * a.row]);
            UNROLLED for (int j = 0; j < vectors; j++)
                totals[i][j] = take(factor, row[j], totals[i][j]);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++)
            store(c + i * c_row + j * LANES, finished(p, totals[i][j], c + i * c_row + j * LANES));
    }
}

/* A tile for each number of rows, and narrower ones for a last panel that is not full. */
typedef void tile_fn(const pass *p, const matrix *a, const real *b, word b_row, real *c,
                     word c_row);
typedef struct { tile_fn *of_rows[TILE_ROWS], *of_vectors[4]; } tile_set;
#define TILE_OF(set, take, rows, vectors) \
    OUTLINE void set##rows##vectors(const pass *p, const matrix *a, const real *b, \
                                    word b_row, real *c, word c_row) { \
        tile(rows, MIN(vectors, TILE_VECTORS), take, *p, *a, b, b_row, c, c_row); \
    }
#define TILE_SET(set, take) \
    TILE_OF(set, take, 1, 4) TILE_OF(set, take, 2, 4) TILE_OF(set, take, 3, 4) \
    TILE_OF(set, take, 4, 4) TILE_OF(set, take, 5, 4) TILE_OF(set, take, 6, 4) \
    TILE_OF(set, take, 6, 1) TILE_OF(set, take, 6, 2) TILE_OF(set, take, 6, 3) \
    static const tile_set set = { \
        {set##14, set##24, set##34, set##44, set##54, set##64}, \
        {set##61, HAS_32_REGISTERS ? set##62 : set##64, set##63, set##64}};
TILE_SET(tiles, accumulate)

/* Runs of memory that will be needed next. `each` of them are fetched before each tile. */
typedef struct { const char *at; word bytes, step, runs, each; } lookahead;

INLINE void fetch_next(lookahead *x) {
    for (word run = 0; run < x->each && x->runs > 0; run++, x->runs--, x->at += x->step)
        for (word i = 0; i < x->bytes; i += 64) __builtin_prefetch(x->at + i, 0, 2);
}

/* A few rows of a, times a packed block of b. */
static void sweep(const tile_set *set, pass p, word rows, word columns, matrix a, const real *b,
                  real *c, word c_row, lookahead *next) {
    tile_fn *take = set->of_rows[rows - 1];
    word j = 0;
    for (; j + TILE_COLUMNS <= columns; j += TILE_COLUMNS)
        fetch_next(next), take(&p, &a, b + j * p.depth, TILE_COLUMNS, c + j, c_row);
    if (j == columns) return;
    fetch_next(next);
    const word rest = columns - j;
    if (rows == TILE_ROWS) take = set->of_vectors[(rest - 1) / LANES];
    if (rows == TILE_ROWS && rest % LANES == 0)
        return take(&p, &a, b + j * p.depth, TILE_COLUMNS, c + j, c_row);
    _Alignas(64) real edge[TILE_ROWS][TILE_COLUMNS];
    for (word i = 0; i < rows && !p.is_first; i++) {
        UNROLLED for (int v = 0; v < TILE_COLUMNS; v += LANES)
            store(edge[i] + v, load_some(c + i * c_row + j + v, rest - v));
    }
    take(&p, &a, b + j * p.depth, TILE_COLUMNS, edge[0], TILE_COLUMNS);
    for (word i = 0; i < rows; i++)
        for (word v = 0; v < rest; v += LANES)
            store_some(c + i * c_row + j + v, rest - v, load(edge[i] + v));
}

#ifdef __AVX2__
#define SQUARE (32 / WIDE)
typedef real line __attribute__((vector_size(32)));
#define PAIR(name, x, y) \
    ({ line mixed; __asm__(name " %2,%1,%0" : "=x"(mixed) : "x"(x), "x"(y)); mixed; })

/* Two halves of a register, from two places: loads do this shuffle for nothing. */
INLINE line halves(const real *low, const real *high) {
    typedef struct { real items[SQUARE / 2]; } half;
    line r;
    __asm__("vmovups %1,%x0\n\tvinsertf128 $1,%2,%0,%0"
            : "=&x"(r) : "m"(*(const half *)low), "m"(*(const half *)high));
    return r;
}

INLINE void transpose_square(real *to, const real *x, word step) {
    UNROLLED for (int k = 0; k < SQUARE; k += SQUARE / 2) {
        line r[SQUARE / 2];
        UNROLLED for (int i = 0; i < SQUARE / 2; i++)
            r[i] = halves(x + i * step + k, x + (i + SQUARE / 2) * step + k);
#if WIDE == 4
        line s = PAIR("vunpcklps", r[0], r[1]), t = PAIR("vunpcklps", r[2], r[3]);
        line u = PAIR("vunpckhps", r[0], r[1]), v = PAIR("vunpckhps", r[2], r[3]);
        line out[] = {PAIR("vunpcklpd", s, t), PAIR("vunpckhpd", s, t),
                      PAIR("vunpcklpd", u, v), PAIR("vunpckhpd", u, v)};
#else
        line out[] = {PAIR("vunpcklpd", r[0], r[1]), PAIR("vunpckhpd", r[0], r[1])};
#endif
        UNROLLED for (int i = 0; i < SQUARE / 2; i++) {
            line row = out[i];
            memcpy(to + (k + i) * TILE_COLUMNS, &row, sizeof row);
        }
    }
}
#else
#define SQUARE LANES
INLINE void transpose_square(real *to, const real *x, word step) {
    EACH(k) EACH(j) to[k * TILE_COLUMNS + j] = x[j * step + k];
}
#endif

/* Rows first to end of one panel, whatever its strides. Columns past the edge are zero. */
static void pack_slowly(real *panel, matrix b, word first, word end, word columns) {
    for (word k = first; k < end; k++)
        for (word j = 0; j < TILE_COLUMNS; j += LANES)
            store(panel + k * TILE_COLUMNS + j,
                  j >= columns    ? (reals){0}
                  : b.column == 1 ? load_some(from(b, k, j).at, columns - j)
                                  : gather(from(b, k, j).at, b.column, columns - j));
}

/* Panels of TILE_COLUMNS columns, each with its rows side by side. */
static void pack_b(real *to, matrix b, word depth, word columns) {
    word whole = columns - columns % TILE_COLUMNS, done = 0;
    if (b.column == 1) {
        for (; done + 4 <= depth; done += 4)
            for (word j = 0; j < whole; j += TILE_COLUMNS) {
                UNROLLED for (int k = 0; k < 4; k++) {
                    const real *x = from(b, done + k, j).at;
                    __builtin_prefetch(x + 8 * b.row);
                    UNROLLED for (int v = 0; v < TILE_COLUMNS; v += LANES)
                        store(to + j * depth + (done + k) * TILE_COLUMNS + v, load(x + v));
                }
            }
    } else if (b.row == 1) {
        done = depth - depth % SQUARE;
        if (columns - whole >= SQUARE) {
            memset(to + whole * depth, 0, depth * TILE_COLUMNS * sizeof(real));
            whole = columns;
        }
        for (word next = 0; next < whole; next += SQUARE) {
            const word j = MIN(next, whole - SQUARE);
            real *panel = to + (j - j % TILE_COLUMNS) * depth + j % TILE_COLUMNS;
            for (word k = 0; k < done; k += SQUARE)
                transpose_square(panel + k * TILE_COLUMNS, from(b, k, j).at, b.column);
        }
    }
    for (word j = 0; j < whole && done < depth; j += TILE_COLUMNS)
        pack_slowly(to + j * depth, from(b, 0, j), done, depth, whole - j);
    if (whole < columns)
        pack_slowly(to + whole * depth, from(b, 0, whole), 0, depth, columns - whole);
}

/* Panels of TILE_ROWS rows, each with its columns side by side. */
static void pack_a(real *to, matrix a, word rows, word depth) {
    word whole = a.row == 1 ? rows - rows % TILE_ROWS : 0;
    for (word k = 0; k < depth; k++) {
        const real *x = from(a, 0, k).at;
        for (word i = 0; i < whole; i += 64 / WIDE) __builtin_prefetch(x + 4 * a.column + i);
        for (word i = 0; i < whole; i += TILE_ROWS)
            memcpy(to + i * PACKED_DEPTH + k * TILE_ROWS, x + i, TILE_ROWS * sizeof(real));
        for (word i = whole; i < rows; i += TILE_ROWS)
            for (word r = 0; r < MIN(rows - i, TILE_ROWS); r++)
                to[i * PACKED_DEPTH + k * TILE_ROWS + r] = x[(i + r) * a.row];
    }
}

/* The memory of a thread: a block of b, then rows of a. */
static real *packed_a_in(void *scratch) { return (real *)scratch + SCRATCH_BYTES / 2 / WIDE; }

/* A few columns would leave most lanes idle, so here the lanes are THIN_ROWS rows of a. */
INLINE void thin_tile(const int columns, pass p, word n, matrix a, const real *b, real *c,
                      word c_row) {
    reals totals[2][THIN_COLUMNS] = {0};
    for (word k = 0; k < p.depth; k += LANES, b += LANES * THIN_COLUMNS) {
        UNROLLED for (int half = 0; half < 2; half++) {
            reals x[LANES];
            const real *row = from(a, half * LANES, k).at;
            UNROLLED EACH(i) x[i] = load(row), row = opaque(row + a.row);
            transpose(x);
            b = opaque(b);
            UNROLLED EACH(i) UNROLLED for (int j = 0; j < columns; j++)
                totals[half][j] = accumulate(x[i], splat(b[i * THIN_COLUMNS + j]), totals[half][j]);
        }
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        UNROLLED for (int j = 0; j < columns; j++) {
            real *to = c + half * LANES * c_row + j;
            if (j >= n) break;
            if (p.adds) totals[half][j] = gather(to, c_row, LANES) + totals[half][j];
            scatter(to, c_row, LANES, canonical(totals[half][j]));
        }
    }
}

OUTLINE void sweep_thin(pass p, word m, word n, matrix a, const real *b, real *c, word c_row) {
    /* In their panel, they would take few sets of the cache. */
    real near[DEPTH * THIN_COLUMNS];
    for (word k = 0; k < p.depth; k++)
        memcpy(near + k * THIN_COLUMNS, b + k * TILE_COLUMNS, THIN_COLUMNS * WIDE);
    for (word i = 0; i < m; i += THIN_ROWS)
        if (n == 1) thin_tile(1, p, n, from(a, i, 0), near, c + i * c_row, c_row);
        else thin_tile(THIN_COLUMNS, p, n, from(a, i, 0), near, c + i * c_row, c_row);
}

/* The rows of the next tile. Two of four rows are faster than one of six and one of two. */
INLINE word rows_of(word left) { return left == TILE_ROWS + 2 ? 4 : MIN(left, TILE_ROWS); }

typedef struct {
    matrix a;
    const element *b;
    real *c;
    const matmul_settings *s;
    word batches, depth, row_parts, column_parts;
    const team *team;
    char *const *operands;
} job;

/* What one thread computes at a time: m rows, and n columns from `left` on, of one batch. */
typedef struct {
    matrix a;
    const element *b; /* the batch's first element */
    real *c, *scratch;
    word m, n, left, top, batch;
    word finished;    /* the rows that have had the epilogue */
    int is_like_last; /* the thread's last part had the same columns */
} part;

/* The pass that takes up to `depth` terms, from the k-th on. */
static pass pass_at(const matmul_settings *s, word k, word depth) {
    const int adds = s->block && (k || s->adds);
    return (pass){MIN(s->k - k, depth), !k && !adds, k + depth >= s->k, adds};
}

/* The epilogue, for the part's rows up to `end` that it has not had. */
static void finish_rows(const job *j, part *x, word end) {
    if (j->s->epilogue && end > x->finished)
        run_epilogue(j->s, j->operands, x->batch, x->top + x->finished, end - x->finished, x->left,
                     x->n);
    x->finished = end;
}

/* The part's rows of a, from the `top` one on and from the k-th term, times a packed block of b. */
static void sweep_rows(const job *j, part *x, pass p, word top, word k) {
    const word n = x->n, c_row = j->s->c_row;
    const int may_thin = LANES >= 8 && n % LANES <= THIN_COLUMNS && x->a.column == 1 &&
                         p.depth % LANES == 0 && (p.is_first || p.adds);
    const real *b = x->scratch;
    real *packed_a = packed_a_in(x->scratch);
    for (; top < x->m; top += PACKED_ROWS) {
        const word height = MIN(x->m - top, PACKED_ROWS);
        const word wide = may_thin && height % THIN_ROWS == 0 ? n - n % LANES : n;
        const matrix a = from(x->a, top, k);
        real *c = x->c + top * c_row;
        if (a.column != 1) pack_a(packed_a, a, height, p.depth);
        for (word i = 0, rows; i < height && wide; i += rows) {
            const matrix packed = {packed_a + i * PACKED_DEPTH, 1, TILE_ROWS};
            rows = a.column == 1 ? rows_of(height - i) : MIN(height - i, TILE_ROWS);
            sweep(&tiles, p, rows, wide, a.column == 1 ? from(a, i, 0) : packed, b, c + i * c_row,
                  c_row, &(lookahead){0});
            if (p.is_last && wide == n) finish_rows(j, x, top + i + rows);
        }
        const word panel = wide - wide % TILE_COLUMNS;
        if (wide < n)
            sweep_thin(p, height, n - wide, a, b + panel * p.depth + wide - panel, c + wide, c_row);
        if (p.is_last) finish_rows(j, x, top + height);
    }
}
