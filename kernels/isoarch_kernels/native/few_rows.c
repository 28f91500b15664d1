/* Products with a few rows. They are bound by reading b, so b is read once, where it lies.
 *
 * Each element still takes its fmas in the order of k.
 */
#define STRIP (2048 / WIDE)
#define STREAMS 8
/* The streams that are fetched during the shuffles; the others are during the fmas. With wide
 * vectors, each of these takes so long that memory would be idle between bursts. */
#define EARLY_STREAMS (VECTOR_BYTES == 64 ? 1 : 4)
#define DOT_TERMS (LANES * PRODUCT_BLOCK)
/* A lane that is loaded from b holds this many terms. */
#define TERMS (WIDE / (int)sizeof(element))

INLINE reals load_b(const element *p);
INLINE reals term_of(reals lanes, int which);

/* b's rows are contiguous: several stream past totals that stay in the L1 cache. */
static void along_rows(word depth, word m, word n, matrix a, const element *b, word b_row,
                       real *totals) {
    word k = 0;
    for (; k + STREAMS <= depth; k += STREAMS)
        for (word i = 0; i < m; i++) {
            reals factors[STREAMS];
            UNROLLED for (int s = 0; s < STREAMS; s++) factors[s] = splat(*from(a, i, k + s).at);
            const element *x = b + k * b_row;
            for (word j = 0; j < n; j += LANES) {
                reals total = load(totals + i * n + j);
                UNROLLED for (int s = 0; s < STREAMS; s++)
                    total = accumulate(factors[s], load_b(x + s * b_row + j), total);
                store(totals + i * n + j, total);
            }
        }
    for (; k < depth; k++)
        for (word i = 0; i < m; i++)
            for (word j = 0; j < n; j += LANES)
                store(totals + i * n + j, accumulate(splat(*from(a, i, k).at),
                                                     load_b(b + k * b_row + j),
                                                     load(totals + i * n + j)));
}

/* b's columns are contiguous: a square of them at a time is transposed in registers. Meanwhile the
 * next panel is fetched, as four streams in the order of memory. */
static void along_columns(word m, word depth, matrix a, const element *b, word b_column,
                          const char *ahead, real *totals) {
    const word quarter = TILE_COLUMNS / 4 * b_column * (word)sizeof(element);
    word k = 0;
    for (; k + LANES * TERMS <= depth;
         k += LANES * TERMS, ahead += TILE_COLUMNS * VECTOR_BYTES / 4) {
        reals squares[TILE_VECTORS][LANES], sums[TILE_VECTORS];
        const element *p = b + k;
        for (int v = 0; v < TILE_VECTORS; v++) {
            reals x[LANES];
            UNROLLED EACH(i) {
                memcpy(&x[i], p, sizeof x[i]), p += b_column;
                const char *next = ahead + (v * LANES + i - i % 4) * VECTOR_BYTES / 4;
                if (i % 4 < EARLY_STREAMS && i / 4 * VECTOR_BYTES % 64 == 0)
                    __builtin_prefetch(next + i % 4 * quarter, 0, 2);
            }
            transpose(x);
            UNROLLED EACH(i) squares[v][i] = x[i];
        }
        /* Each fma waits for the one before it, so the squares take turns. */
        for (int i = 0; i < m; i++) {
            const real *factor = from(a, i, k).at;
            real *row = totals + i * TILE_COLUMNS;
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[v] = load(row + v * LANES);
            EACH(s) {
                const char *next = ahead + s * (TILE_VECTORS * VECTOR_BYTES / 4);
                UNROLLED for (int q = EARLY_STREAMS; q < 4; q++)
                    __builtin_prefetch(next + q * quarter, 0, 2);
                UNROLLED for (int t = 0; t < TERMS; t++, factor += a.column) {
                    UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                        sums[v] = accumulate(splat(*factor), term_of(squares[v][s], t), sums[v]);
                }
            }
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) store(row + v * LANES, sums[v]);
        }
    }
    for (; k < depth; k++) {
        element row[TILE_COLUMNS];
        for (int j = 0; j < TILE_COLUMNS; j++) row[j] = b[j * b_column + k];
        along_rows(1, m, TILE_COLUMNS, from(a, 0, k), row, 0, totals);
    }
}

/* A row times a column, both contiguous. Each block of terms has a lane. */
typedef struct { const real *a; const element *b; word count; real *totals; } dot_job;

static void dot_blocks(const void *given, word first, word end) {
    const dot_job *j = given;
    const word count = j->count;
    for (word start = first * DOT_TERMS; start < end * DOT_TERMS; start += DOT_TERMS) {
        reals sums = {0};
        for (word k = start; k < start + PRODUCT_BLOCK; k += LANES) {
            reals x[2][LANES];
            for (word i = 0; i < LANES && start + DOT_TERMS > count; i++) {
                const word at = k + i * PRODUCT_BLOCK, left = MIN(MAX(count - at, 0), LANES);
                element rest[LANES] = {0};
                if (left) memcpy(rest, j->b + at, left * sizeof(element));
                /* -0 is the one addend that changes no total. */
                const mask is_given = (mask)(lane_numbers() < (int)left);
                x[0][i] = choose(is_given, gather(j->a + at, 1, left), splat(-0.0));
                x[1][i] = load_b(rest);
            }
            for (word i = 0; i < LANES && start + DOT_TERMS <= count; i++) {
                const word at = k + i * PRODUCT_BLOCK;
                const word next = start + DOT_TERMS + (k - start + i) * LANES;
                x[0][i] = load(j->a + at), x[1][i] = load_b(j->b + at);
                /* In the order of memory, which the processor can't guess from these loads. */
                __builtin_prefetch(j->a + next), __builtin_prefetch(j->b + next);
            }
            for (int side = 0; side < 2; side++) transpose(x[side]);
            UNROLLED EACH(i) sums = accumulate(x[0][i], x[1][i], sums);
        }
        store(j->totals + start / PRODUCT_BLOCK, sums);
    }
}

/* The threads share the blocks, whose totals are then added in order. */
static real dot(const job *j, const part *x) {
    const word most = SCRATCH_BYTES / WIDE * PRODUCT_BLOCK;
    real total = -0.0;
    for (word k = 0; k < j->s->k; k += most) {
        const dot_job own = {x->a.at + k, x->b + k, MIN(j->s->k - k, most), x->scratch};
        j->team->split(dot_blocks, &own, CEIL_DIV(own.count, DOT_TERMS), j->s->cost);
        for (word i = 0; i * PRODUCT_BLOCK < own.count; i++) total += own.totals[i];
    }
    return canonical(splat(total))[0];
}

static int is_streamed(const job *j) {
    const matmul_settings *s = j->s;
    return s->m <= FEW_ROWS && (s->b_column == 1 || s->b_row == 1) && s->k >= 32;
}

static word start_part(const job *j, const part *x) {
    if (!is_streamed(j)) return 0;
    const matmul_settings *s = j->s;
    const int is_contiguous = s->a_column == 1 && s->b_row == 1;
    if (x->m == 1 && s->n == 1 && is_contiguous && s->block && !s->adds && s->k > PRODUCT_BLOCK) {
        *x->c = dot(j, x);
        return 1;
    }
    const word m = x->m, n = x->n - x->n % TILE_COLUMNS, depth = s->block ? s->block : s->k;
    const word width = (s->b_column == 1 ? 8 * STRIP / m / TILE_COLUMNS : 1) * TILE_COLUMNS;
    real *totals = x->scratch;
    for (word left = 0; left < n; left += width)
        for (word k = 0; k < s->k; k += depth) {
            const word columns = MIN(n - left, width);
            const pass p = pass_at(s, k, depth);
            const matrix a = from(x->a, 0, k);
            const element *first = x->b + (x->left + left) * s->b_column, *b = first + k * s->b_row;
            const char *ahead = (const char *)(first + (s->b_column + k / 4) * TILE_COLUMNS);
            for (word i = 0; i < m * columns; i += LANES) store(totals + i, (reals){0});
            if (s->b_column == 1) along_rows(p.depth, m, columns, a, b, s->b_row, totals);
            else along_columns(m, p.depth, a, b, s->b_column, ahead, totals);
            for (word i = 0; i < m; i++)
                for (word v = 0; v < columns; v += LANES) {
                    real *to = x->c + i * s->c_row + left + v;
                    store(to, finished(p, load(totals + i * columns + v), to));
                }
        }
    return n;
}
