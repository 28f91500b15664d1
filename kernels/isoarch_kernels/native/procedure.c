/* What a procedure's body needs on a CPU. primitives/routines/language.py says what each means.
 *
 * A thread takes whole items, and the threads share the products of a lone item.
 */
typedef struct { word cost, items, workers, sizes[]; } settings;
typedef struct { char *const *operands; const settings *s; const team *team; word workers; } crew;
typedef f64 lanes;

static void take_item(const crew *c, word item, word worker);

static void take_shares(const void *given, word worker, word end) {
    const crew *c = given;
    const word items = c->s->items;
    for (word item = items * worker / c->workers; item < items * end / c->workers; item++)
        take_item(c, item, worker);
}

void ik_procedure(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    const crew c = {operands, s, team, MIN(team->threads(s->cost), s->workers)};
    if (s->items) team->split(take_shares, &c, c.workers, s->cost);
}

/* gcc 12 may fuse neighbouring scalar products and sums, even with -ffp-contract=off. */
INLINE double mul_double(double a, double b) {
    a *= b;
#if defined(__x86_64__)
    __asm__("" : "+v"(a));
#elif defined(__aarch64__)
    __asm__("" : "+w"(a));
#endif
    return a;
}
#define add_double(a, b) ((a) + (b))
#define sub_double(a, b) ((a) - (b))
#define div_double(a, b) ((a) / (b))
#define sqrt_double __builtin_sqrt
#define abs_double __builtin_fabs
#define add_lanes add_double
#define sub_lanes sub_double
#define mul_lanes(a, b) ((a) * (b))
#define div_lanes div_double
#define abs_lanes(x) (lanes)((u64)(x) << 1 >> 1)
#define as_lanes splat
INLINE double as_double(uint64_t u) { double x; memcpy(&x, &u, 8); return x; }
INLINE uint64_t as_uint64_t(double x) { uint64_t u; memcpy(&u, &x, 8); return u; }

#define SET(p, x) (*(p) = (x))
#define TOGETHER(total)
#define OUTER(i, first, size, inner) for (word i = first; i < first + size; i++)
#define INNER(i, first, size, ...) { \
    word i = first; \
    for (; i + LANES <= first + size; i += LANES) { const word count = LANES; __VA_ARGS__ } \
    if (i < first + size) { const word count = first + size - i; __VA_ARGS__ } }
#define WAIT
#define LOAD(p, step) load_lanes(p, step, count)
#define STORE(p, step, x) store_lanes(p, step, count, x)

INLINE lanes load_lanes(const double *p, word step, word count) {
    const int is_whole = __builtin_constant_p(count) && count == LANES;
    return step != 1 ? gather(p, step, count) : is_whole ? load(p) : load_some(p, count);
}

INLINE void store_lanes(double *p, word step, word count, lanes x) {
    if (step != 1) scatter(p, step, count, x);
    else if (__builtin_constant_p(count) && count == LANES) store(p, x);
    else store_some(p, count, x);
}

#define DOT_VECTORS (DOT_LANES / LANES)
OUTLINE double dot(const double *a, const double *b, word n) {
    lanes totals[DOT_VECTORS] = {0};
    for (; n >= DOT_LANES; a += DOT_LANES, b += DOT_LANES, n -= DOT_LANES)
        UNROLLED for (int v = 0; v < DOT_VECTORS; v++)
            totals[v] += load(a + v * LANES) * load(b + v * LANES);
    UNROLLED for (int v = 0; v < DOT_VECTORS; v++) {
        const word at = v * LANES;
        if (at < n) totals[v] += load_some(a + at, n - at) * load_some(b + at, n - at);
    }
    UNROLLED for (int half = DOT_VECTORS / 2; half; half /= 2)
        UNROLLED for (int v = 0; v < half; v++) totals[v] += totals[v + half];
    UNROLLED for (int half = LANES / 2; half; half /= 2) {
        i64 other = {0};
        UNROLLED EACH(l) other[l] = l ^ half;
        totals[0] += PERMUTED(totals[0], other);
    }
    return totals[0][0];
}

/* The source has m rows of n. */
#define TRANSPOSE(to, T, from, F) \
    OUTLINE void transpose_##from##_##to( \
        to *y, const from *x, word y_row, word x_row, word m, word n) { \
        for (word i = 0; i < m; i += LANES) \
            for (word j = 0; j < n; j += LANES) { \
                const from *source = x + i * x_row + j; \
                to *target = y + j * y_row + i; \
                lanes square[LANES]; \
                if (i + LANES <= m && j + LANES <= n) { \
                    UNROLLED EACH(r) square[r] = CONVERT(load_##F(source + r * x_row), f64); \
                    transpose(square); \
                    UNROLLED EACH(r) \
                        store_##T(target + r * y_row, canonical_##T(CONVERT(square[r], T))); \
                    continue; \
                } \
                for (word r = 0; r < MIN(n - j, LANES); r++) { \
                    const T column = CONVERT(gather_##F(source + r, x_row, m - i), T); \
                    store_some_##T(target + r * y_row, m - i, canonical_##T(column)); \
                } \
            } \
    }
TRANSPOSE(double, f64, double, f64)
TRANSPOSE(double, f64, float, f32)
TRANSPOSE(float, f32, double, f64)

#define ROWS 4
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define VECTORS 4
#else
#define VECTORS 2
#endif
#define STRIP (VECTORS * LANES)
/* With more rows than this, a strip of b is first packed. */
#define FEW_ROWS 32

typedef struct {
    double *c;
    const double *a, *b;
    word c_row, a_row, a_column, b_row, b_column, m, n, k, is_in_turn;
    const team *team;
} product_job;

INLINE void tile(const product_job *p, double *c, const double *a, const double *b, word b_row,
                 word depth, word count, int rows, int vectors, int is_in_turn) {
    const word c_row = p->c_row, a_row = p->a_row, a_column = p->a_column;
    lanes totals[ROWS][VECTORS], terms[VECTORS];
#define EACH_TOTAL \
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
    EACH_TOTAL totals[r][v] = is_in_turn ? LOAD(c + r * c_row + v * LANES, 1) : (lanes){0};
    for (word k = 0; k < depth; k++, a += a_column, b += b_row) {
        UNROLLED for (int v = 0; v < vectors; v++) terms[v] = LOAD(b + v * LANES, 1);
        EACH_TOTAL {
            const lanes factor = splat(a[r * a_row]), total = totals[r][v];
            totals[r][v] =
                is_in_turn ? total - factor * terms[v] : accumulate(factor, terms[v], total);
        }
    }
    EACH_TOTAL {
        double *place = c + r * c_row + v * LANES;
        STORE(place, 1, is_in_turn ? totals[r][v] : LOAD(place, 1) - totals[r][v]);
    }
}

INLINE void tiles(const product_job *p, double *c, const double *a, const double *b, word b_row,
                  word depth, word width, int rows, int is_in_turn) {
    if (width == STRIP) return tile(p, c, a, b, b_row, depth, LANES, rows, VECTORS, is_in_turn);
    word j = 0;
    if (VECTORS > 2 && width >= 2 * LANES)
        tile(p, c, a, b, b_row, depth, LANES, rows, 2, is_in_turn), j = 2 * LANES;
    for (; j < width; j += LANES)
        tile(p, c + j, a, b + j, b_row, depth, width - j, rows, 1, is_in_turn);
}

INLINE void sweep(const product_job *p, double *c, const double *a, const double *b, word b_row,
                  word depth, word width, int is_in_turn) {
    word i = 0;
    for (; i + ROWS <= p->m; i += ROWS, c += ROWS * p->c_row, a += ROWS * p->a_row)
        tiles(p, c, a, b, b_row, depth, width, ROWS, is_in_turn);
    for (; i < p->m; i++, c += p->c_row, a += p->a_row)
        tiles(p, c, a, b, b_row, depth, width, 1, is_in_turn);
}

OUTLINE void subtract_strips(const void *given, word first, word end) {
    const product_job *p = given;
    for (word k = 0; k < p->k; k += BLOCK_TERMS)
        for (word j = first * STRIP; j < MIN(end * STRIP, p->n); j += STRIP) {
            const word depth = MIN(p->k - k, BLOCK_TERMS), width = MIN(p->n - j, STRIP);
            const double *a = p->a + k * p->a_column, *b = p->b + k * p->b_row + j * p->b_column;
            word b_row = p->b_row;
            if (p->b_column != 1 || (p->m > FEW_ROWS && width == STRIP)) {
                double *packed = p->team->scratch();
                if (p->b_column != 1)
                    transpose_double_double(packed, b, STRIP, p->b_column, width, depth);
                else for (word i = 0; i < depth; i++)
                    memcpy(packed + i * STRIP, b + i * b_row, 8 * STRIP);
                b = packed, b_row = STRIP;
            }
            if (p->is_in_turn) sweep(p, p->c + j, a, b, b_row, depth, width, 1);
            else sweep(p, p->c + j, a, b, b_row, depth, width, 0);
        }
}

/* Threads would spend longer on fetching a cheaper product's operands from each other. */
#define SHARED_NANOSECONDS 20000
#define SUBTRACT(...) subtract(&(product_job){__VA_ARGS__, c->team})
OUTLINE void subtract(const product_job *p) {
    const word strips = CEIL_DIV(p->n, STRIP), cost = (p->m + 4) * p->n * p->k / 40;
    if (p->m < 1) return;
    if (cost < SHARED_NANOSECONDS) subtract_strips(p, 0, strips);
    else p->team->split(subtract_strips, p, strips, cost);
}
