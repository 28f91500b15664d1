/* Matrix products in which every element is fma(a[i][k], b[k][j], total) for k = 0, 1, 2 ...
 *
 * Vectors and threads run across i and j, never along k. When k is cut into blocks, the next
 * block starts from the totals that the last one stored. So blocking changes no bit. Only with the
 * setting `block` does each one start from zero, and is then added to the totals.
 *
 * A block of b is packed to stay in the L2 cache. A few rows of a, in L1, sweep across it.
 */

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
#define SMALL_NANOSECONDS 1000
#define DEPTH 256
#define BLOCK_BYTES (512 << 10)
#define PACKED_ROWS (16 * TILE_ROWS)
/* Padded, so that packed panels of a fall in different sets of the cache. */
#define PACKED_DEPTH (DEPTH + 8)

typedef struct { const real *at; word row, column; } matrix;
typedef struct { word cost, block, m, n, k, a_row, a_column, b_row, b_column, rank, rest[]; } settings;
typedef struct {
    matrix a, b;
    real *c;
    word block, m, n, k, depth, row_parts, column_parts, rank;
    const word *batch, *a_steps, *b_steps;
    const team *team;
} job;
typedef struct { word depth; int is_first, is_last, adds; } pass;

INLINE matrix from(matrix x, word i, word j) {
    return (matrix){x.at + i * x.row + j * x.column, x.row, x.column};
}

INLINE reals finished(pass p, reals total, const real *c) {
    if (p.adds) total = load(c) + total;
    return p.is_last ? OF_REALS(canonical)(total) : total;
}

INLINE void tile(const int rows, const int vectors, pass p, matrix a, const real *b,
                 real *c, word c_row) {
    reals totals[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++)
            totals[i][j] = p.is_first || p.adds ? (reals){0} : load(c + i * c_row + j * LANES);
        __builtin_prefetch(c + i * c_row + 2 * TILE_COLUMNS - 1, 1);
    }
    const real *x = a.at;
    _Pragma("GCC unroll 4") for (word k = 0; k < p.depth; k++, x += a.column, b += TILE_COLUMNS) {
        reals row[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) row[j] = load(b + j * LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            reals factor = splat(x[i * a.row]);
            UNROLLED for (int j = 0; j < vectors; j++)
                totals[i][j] = OF_REALS(accumulate)(factor, row[j], totals[i][j]);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++)
            store(c + i * c_row + j * LANES, finished(p, totals[i][j], c + i * c_row + j * LANES));
    }
}

#define TILE_OF(rows) \
    OUTLINE void tile_##rows(const pass *p, const matrix *a, const real *b, real *c, word c_row) { \
        tile(rows, TILE_VECTORS, *p, *a, b, c, c_row); \
    }
TILE_OF(1) TILE_OF(2) TILE_OF(3) TILE_OF(4) TILE_OF(5) TILE_OF(6)
static __typeof__(tile_1) *const tiles[] = {0, tile_1, tile_2, tile_3, tile_4, tile_5, tile_6};

/* For a last panel that is at most half full. */
OUTLINE void half_tile(const pass *p, const matrix *a, const real *b, real *c, word c_row) {
    tile(TILE_ROWS, TILE_VECTORS / 2, *p, *a, b, c, c_row);
}

/* A few rows of a, times a packed block of b. */
static void sweep(pass p, word rows, word columns, matrix a, const real *b, real *c, word c_row) {
    word j = 0;
    for (; j + TILE_COLUMNS <= columns; j += TILE_COLUMNS)
        tiles[rows](&p, &a, b + j * p.depth, c + j, c_row);
    if (j == columns) return;
    real edge[TILE_ROWS][TILE_COLUMNS] = {{0}};
    size_t bytes = (columns - j) * sizeof(real);
    for (word i = 0; i < rows && !p.is_first; i++) memcpy(edge[i], c + i * c_row + j, bytes);
    const int is_half = rows == TILE_ROWS && columns - j <= TILE_COLUMNS / 2;
    (is_half ? half_tile : tiles[rows])(&p, &a, b + j * p.depth, edge[0], TILE_COLUMNS);
    for (word i = 0; i < rows; i++) memcpy(c + i * c_row + j, edge[i], bytes);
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
    memset(panel + first * TILE_COLUMNS, 0, (end - first) * TILE_COLUMNS * sizeof(real));
    for (word k = first; k < end; k++)
        for (word j = 0; j < columns; j++) panel[k * TILE_COLUMNS + j] = *from(b, k, j).at;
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
        for (word j = 0; j < whole; j += SQUARE) {
            real *panel = to + (j - j % TILE_COLUMNS) * depth + j % TILE_COLUMNS;
            for (word k = 0; k < done; k += SQUARE)
                transpose_square(panel + k * TILE_COLUMNS, from(b, k, j).at, b.column);
        }
    }
    for (word j = 0; j < whole && done < depth; j += TILE_COLUMNS)
        pack_slowly(to + j * depth, from(b, 0, j), done, depth, TILE_COLUMNS);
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

static int has_few_rows(const job *j) {
    return j->m <= FEW_ROWS && (j->b.column == 1 || j->b.row == 1) && j->k >= 32;
}

static void multiply_few_rows(const job *j, matrix a, matrix b, real *c, word m, word n);

static void multiply(const job *j, matrix a, matrix b, real *c, word m, word n) {
    if (has_few_rows(j)) {
        word whole = n - n % TILE_COLUMNS;
        multiply_few_rows(j, a, b, c, m, whole);
        if (whole == n) return;
        b = from(b, 0, whole), c += whole, n -= whole;
    }
    real *packed_b = j->team->scratch(), *packed_a = packed_b + SCRATCH_BYTES / 2 / WIDE;
    for (word k = 0; k < j->k; k += j->depth) {
        pass p = {MIN(j->k - k, j->depth), k == 0, k + j->depth >= j->k, j->block && k};
        pack_b(packed_b, from(b, k, 0), p.depth, n);
        for (word i = 0; i < m; i += TILE_ROWS) {
            matrix rows = from(a, i, k);
            if (a.column != 1) {
                if (i % PACKED_ROWS == 0) pack_a(packed_a, rows, MIN(m - i, PACKED_ROWS), p.depth);
                rows = (matrix){packed_a + i % PACKED_ROWS * PACKED_DEPTH, 1, TILE_ROWS};
            }
            sweep(p, MIN(m - i, TILE_ROWS), n, rows, packed_b, c + i * j->n, j->n);
        }
    }
}

/* Where a part starts, when `size` is cut into nearly equal multiples of `unit`. */
static word boundary(word part, word parts, word size, word unit) {
    return MIN(CEIL_DIV(size, unit) * part / parts * unit, size);
}

static void multiply_parts(const void *given, word first, word end) {
    const job *j = given;
    for (word item = first; item < end; item++) {
        word across = item % j->column_parts, down = item / j->column_parts % j->row_parts;
        word batch = item / j->column_parts / j->row_parts;
        word top = boundary(down, j->row_parts, j->m, TILE_ROWS);
        word left = boundary(across, j->column_parts, j->n, TILE_COLUMNS);
        matrix a = from(j->a, top, 0), b = from(j->b, 0, left);
        a.at += offset_of(batch, j->rank, j->batch, j->a_steps);
        b.at += offset_of(batch, j->rank, j->batch, j->b_steps);
        multiply(j, a, b, j->c + (batch * j->m + top) * j->n + left,
                 boundary(down + 1, j->row_parts, j->m, TILE_ROWS) - top,
                 boundary(across + 1, j->column_parts, j->n, TILE_COLUMNS) - left);
    }
}

/* Cut the result so that a block of b fits the cache, and the threads get equal shares. */
static void choose_parts(job *j, word batches, word threads) {
    word passes = CEIL_DIV(j->k, DEPTH), panels = CEIL_DIV(j->n, TILE_COLUMNS);
    j->depth = CEIL_DIV(j->block ? MIN(j->block, j->k) : CEIL_DIV(j->k, passes), 16) * 16;
    word fitting = BLOCK_BYTES / WIDE / j->depth / TILE_COLUMNS;
    j->column_parts = has_few_rows(j) ? 1 : CEIL_DIV(panels, fitting);
    j->row_parts = 1;
    for (;;) {
        word parts = batches * j->row_parts * j->column_parts;
        if (parts % threads == 0 || parts >= 8 * threads) break;
        int more_rows = j->m / j->row_parts >= 2 * TILE_ROWS;
        int more_columns = j->column_parts < panels;
        if (more_rows && (!more_columns || j->m / j->row_parts > 8 * j->n / j->column_parts))
            j->row_parts++;
        else if (more_columns) j->column_parts++;
        else break;
    }
}

void ik_matmul(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    job j = {
        .a = {(const real *)operands[0], s->a_row, s->a_column},
        .b = {(const real *)operands[1], s->b_row, s->b_column},
        .c = (real *)operands[2], .block = s->block,
        .m = s->m, .n = s->n, .k = s->k, .rank = s->rank,
        .batch = s->rest, .a_steps = s->rest + s->rank, .b_steps = s->rest + 2 * s->rank,
        .team = team,
    };
    word batches = product(s->rank, s->rest);
    if (batches == 1 && s->cost < SMALL_NANOSECONDS && s->k <= 16 && s->n <= 1024) {
        /* Sharing out so little would take as long as the product. */
        j.depth = 16;
        multiply(&j, j.a, j.b, j.c, j.m, j.n);
        return;
    }
    choose_parts(&j, batches, team->threads(s->cost));
    team->split(multiply_parts, &j, batches * j.row_parts * j.column_parts, s->cost);
}
