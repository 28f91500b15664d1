/* A transposed convolution: a product gives each window's terms, which add up where they overlap.
 *
 * As in the plain formula, a row's windows are added up first, and then the rows, each in order. So
 * a band of rows and a few channels at a time are enough, and their terms stay in the cache.
 */
#define ENOUGH_ROWS 192
#define BAND_BYTES (384 << 10)
#define MOST_BYTES (4 << 20)

/* Tap t of window w lies at w * step + t * dilation - before, if that is within the size. */
typedef struct { word windows, taps, step, dilation, before, size; } axis;
typedef struct {
    word cost, matmul, batches, groups, channels, depth;
    word a_group, a_row, a_column, b_batch, b_group, b_row, b_column;
    axis y, x;
} settings;
typedef struct { crew crew; const settings *s; char *const *operands; word channels, band; } job;
/* The terms that one tap gives to a vector of results. */
typedef struct { mask lanes, is_used; word tap, first; } source;

/* The first window has the last tap. It gives the number of taps that have any term. */
static word find_sources(source *sources, axis x, word left) {
    word count = 0;
    for (word tap = x.taps - 1; tap >= 0; tap--) {
        const word start = left + x.before - tap * x.dilation;
        source *s = &sources[count];
        *s = (source){{0}, {0}, tap, start > 0 ? CEIL_DIV(start, x.step) : 0};
        word w = s->first;
        for (; w < x.windows && w * x.step - start < LANES; w++)
            s->lanes[w * x.step - start] = w - s->first, s->is_used[w * x.step - start] = -1;
        count += w > s->first;
    }
    return count;
}

/* With `is_scaled`, all taps share one band of terms, and each multiplies it by its factor in a. */
INLINE void add_band(const int is_scaled, const settings *s, real *result, matrix a,
                     const real *terms, source *sources, word channels, word top, word rows) {
    const axis x = s->x, y = s->y;
    const word area = is_scaled ? 0 : rows * x.windows;
    for (word left = 0; left < x.size; left += LANES) {
        const word count = find_sources(sources, x, left), rest = x.size - left;
        for (word c = 0; c < channels; c++)
            for (word tap = y.taps - 1; tap >= 0; tap--)
                for (word i = 0; i < rows; i++) {
                    const word row = (top + i) * y.step + tap * y.dilation - y.before;
                    if (row < 0 || row >= y.size) continue;
                    const word first = (c * y.taps + tap) * x.taps;
                    const real *line = terms + first * area + i * x.windows;
                    real *to = result + (c * y.size + row) * x.size + left;
                    reals total = {0};
                    for (const source *t = sources; t < sources + count; t++) {
                        reals given = load(line + t->tap * area + t->first);
                        if (is_scaled) given *= *from(a, first + t->tap, 0).at;
                        total += (reals)((mask)PERMUTED(given, t->lanes) & t->is_used);
                    }
                    if (rest >= LANES) store(to, canonical(load(to) + total));
                    else store_some(to, rest, canonical(load_some(to, rest) + total));
                }
    }
}

static void spread_channels(const crew *w, word item, void *memory) {
    const job *j = (const job *)w;
    const settings *s = j->s;
    const word chunks = CEIL_DIV(s->channels, j->channels), taps = s->y.taps * s->x.taps;
    const word first = item % chunks * j->channels;
    const word channels = MIN(s->channels - first, j->channels);
    const word group = item / chunks % s->groups, batch = item / chunks / s->groups;
    const word plane = s->y.size * s->x.size;
    const matrix a = {(const real *)j->operands[0] + group * s->a_group, s->a_row, s->a_column};
    const matrix b = {(const real *)j->operands[1] + batch * s->b_batch + group * s->b_group,
                      s->b_row, s->b_column};
    real *result = (real *)j->operands[2] + (item / chunks * s->channels + first) * plane;
    source *sources = (source *)memory;
    real *terms = (real *)(sources + s->x.taps);
    memset(result, 0, channels * plane * WIDE);
    for (word top = 0; top < s->y.windows; top += j->band) {
        const word rows = MIN(s->y.windows - top, j->band), n = rows * s->x.windows;
        const matrix own = from(a, first * taps, 0), band = from(b, 0, top * s->x.windows);
        if (s->depth == 1 && b.column == 1) {
            /* As in a depthwise convolution, each product has one term. */
            memcpy(terms, band.at, n * WIDE);
            add_band(1, s, result, own, terms, sources, channels, top, rows);
        } else {
            blocked_product(w, (matrix){terms, n}, own, band, channels * taps, n, s->depth, 0);
            add_band(0, s, result, own, terms, sources, channels, top, rows);
        }
    }
}

void ik_spread(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    const word taps = s->y.taps * s->x.taps, line = taps * s->x.windows * WIDE;
    const word most = MAX(MIN(CEIL_DIV(ENOUGH_ROWS, taps), MOST_BYTES / line), 1);
    const word threads = team->threads(s->cost), images = s->batches * s->groups;
    word chunks = CEIL_DIV(s->channels, most);
    while (images * chunks % threads && images * chunks < 4 * threads && chunks < s->channels)
        chunks++;
    const word channels = CEIL_DIV(s->channels, chunks);
    const word bands = CEIL_DIV(s->y.windows, MAX(BAND_BYTES / (channels * line), 1));
    const word band = CEIL_DIV(s->y.windows, bands);
    job j = {{spread_channels, (step_fn)s->matmul, team,
              images * CEIL_DIV(s->channels, channels),
              s->x.taps * sizeof(source) + band * channels * line + VECTOR_BYTES},
             s, operands, channels, band};
    run_crew(&j.crew, s->cost);
}
