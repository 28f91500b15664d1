/* What a procedure's body needs in CUDA. primitives/routines/language.py says what each means.
 *
 * A block takes whole items. All its threads follow the scalar code together, and share the rest.
 * Whatever stores has a barrier on each side, so every thread sees the same memory.
 */
typedef int64_t word;
typedef double lanes;

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define abs_double(x) as_double(as_uint64_t(x) & 0x7fffffffffffffffu)
#define add_lanes add_double
#define sub_lanes sub_double
#define mul_lanes mul_double
#define div_lanes div_double
#define abs_lanes abs_double
#define as_lanes(x) (x)

#define WAIT __syncthreads();
#define SET(p, value) { WAIT if (threadIdx.x == 0) *(p) = (value); WAIT }
#define TOGETHER(total) WAIT for (word share = threadIdx.x; share < (total); share += THREADS)
#define OUTER(i, first, size, inner) \
    for (word i = first + share / (inner) % size, once = 1; once--;)
#define INNER(i, first, size, ...) { const word i = first + share % size; __VA_ARGS__ }
#define LOAD(p, step) (*(p))
#define STORE(p, step, x) (*(p) = (x))

DEVICE double dot(const double *a, const double *b, word n) {
    __shared__ double shared[DOT_LANES];
    double totals[DOT_LANES];
    TOGETHER(DOT_LANES) {
        double total = 0;
        for (word i = share; i < n; i += DOT_LANES)
            total = add_double(total, mul_double(a[i], b[i]));
        shared[share] = total;
    }
    WAIT
    UNROLL for (int i = 0; i < DOT_LANES; i++) totals[i] = shared[i];
    UNROLL for (int half = DOT_LANES / 2; half; half /= 2)
        UNROLL for (int i = 0; i < half; i++) totals[i] = add_double(totals[i], totals[i + half]);
    return totals[0];
}

/* The source has m rows of n. */
#define TRANSPOSE(to, from) \
    DEVICE void transpose_##from##_##to( \
        to *y, const from *x, word y_row, word x_row, word m, word n) { \
        TOGETHER(m * n) \
            y[share % n * y_row + share / n] = \
                canonical_##to((to)x[share / n * x_row + share % n]); \
        WAIT \
    }
TRANSPOSE(double, double)
TRANSPOSE(double, float)
TRANSPOSE(float, double)

DEVICE void SUBTRACT(double *c, const double *a, const double *b, word c_row, word a_row,
                     word a_column, word b_row, word b_column, word m, word n, word k,
                     word is_in_turn) {
    TOGETHER(m * n) {
        const double *x = a + share / n * a_row, *y = b + share % n * b_column;
        double *place = c + share / n * c_row + share % n, left = *place;
        for (word i = 0; i < k;) {
            double total = 0;
            for (const word end = MIN(i + BLOCK_TERMS, k); i < end; i++)
                if (is_in_turn) left = sub_double(left, mul_double(x[i * a_column], y[i * b_row]));
                else total = fma_double(x[i * a_column], y[i * b_row], total);
            left = sub_double(left, total);
        }
        *place = left;
    }
    WAIT
}
