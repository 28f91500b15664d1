/* A product with one row whose terms are a small window of a plane, as in a depthwise convolution.
 *
 * It takes the settings of ik_matmul. The window has TAPS_DOWN by TAPS_ACROSS terms, TAPS_APART
 * apart, and the next line's starts STEP_DOWN of its rows lower. So LINES lines share each load,
 * and each element still takes its fmas in the order of k.
 */
#define SOURCE_LINES ((LINES - 1) * STEP_DOWN + TAPS_DOWN)

/* gcc takes what `load` gives through memory, if it has several uses. */
typedef reals unaligned __attribute__((aligned(1)));
/* After the batch's axes, in the settings. */
typedef struct { word rank, height, width, down, across; } plane;
typedef struct { char *const *operands; const matmul_settings *s; word bands; } job;

/* Each lane is computed alone, so the totals can be put in order in place of the terms. */
INLINE void tile(const int is_short, const real *factors, const real *b, word down, word reach,
                 mask lanes, real *c, word width, word count) {
    reals totals[LINES] = {0};
    UNROLLED for (int y = 0; y < SOURCE_LINES; y++, b = opaque(b + down)) {
        UNROLLED for (int x = 0; x < TAPS_ACROSS; x++) {
            const real *p = b + x * TAPS_APART;
            const reals term = is_short ? load_some(p, reach) : *(const unaligned *)p;
            UNROLLED for (int i = 0; i < LINES; i++) {
                const int tap = y - i * STEP_DOWN;
                if (tap >= 0 && tap < TAPS_DOWN)
                    totals[i] = accumulate(splat(factors[tap * TAPS_ACROSS + x]), term, totals[i]);
            }
        }
    }
    UNROLLED for (int i = 0; i < LINES; i++) {
        const reals total = canonical(PERMUTED(totals[i], lanes));
        if (count == LANES) store(c, total);
        else store_some(c, count, total);
        c = (real *)opaque(c + width);
    }
}

static void take_bands(const void *given, word first, word end) {
    const job *j = given;
    const matmul_settings *s = j->s;
    const word rank = s->rank, *shape = s->rest;
    const plane *planes = (const plane *)(shape + 4 * rank), taps = planes[0], out = planes[1];
    const word each = CEIL_DIV(LANES, out.across);
    const word latest = (out.height - LINES) * out.down + (out.width - 1) * out.across + 1 - LANES;
    const mask lanes = (lane_numbers() * (int)out.across) & (LANES - 1);
    for (word batch = first / j->bands, band = first % j->bands; first < end; batch++, band = 0) {
        const real *a = (real *)j->operands[0] + offset_of(batch, rank, shape, shape + rank);
        const real *b = (real *)j->operands[1] + offset_of(batch, rank, shape, shape + 2 * rank);
        real *c = (real *)j->operands[2] + offset_of(batch, rank, shape, shape + 3 * rank);
        real factors[TAPS_DOWN * TAPS_ACROSS];
        UNROLLED for (int k = 0; k < TAPS_DOWN * TAPS_ACROSS; k++) factors[k] = a[k * s->a_column];
        for (; band < j->bands && first < end; band++, first++)
            /* The last band takes the lines left over, with some of its own again. */
            for (word line = band * LINES, stop = band + 1 < j->bands ? line + 1 : out.height;
                 line < stop; line += LINES)
                for (word top = MIN(line, out.height - LINES), x = 0; x < out.width; x += each) {
                    const word count = MIN(out.width - x, each);
                    const word offset = top * out.down + x * out.across;
                    real *to = c + top * out.width + x;
                    const real *from = opaque(b + offset);
                    const word reach = (count - 1) * out.across + 1;
                    if (offset > latest)
                        tile(1, factors, from, taps.down, reach, lanes, to, out.width, count);
                    else tile(0, factors, from, taps.down, reach, lanes, to, out.width, count);
                }
    }
}

void ik_stencil(char *const *operands, const word *words, const team *team) {
    const matmul_settings *s = (const matmul_settings *)words;
    const job j = {operands, s, ((const plane *)(s->rest + 4 * s->rank))[1].height / LINES};
    team->split(take_bands, &j, product(s->rank, s->rest) * j.bands, s->cost);
}
