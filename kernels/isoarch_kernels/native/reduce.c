/* sum and max over blocks of SUM_BLOCK terms.
 *
 * Term i goes to lane i % SUM_LANES, and the lanes are then folded in halves. Vectors run along
 * the terms or across neighbouring results, whichever is contiguous; the tree is the same.
 */
#define STRIP (4096 / WIDE)
/* Folding the lanes of so short a row would cost more than gathering across rows. */
#define FEW_TERMS 12

typedef struct { word cost, is_max, terms, term_step, block_step, rank, rest[]; } settings;
typedef struct {
    const real *source;
    real *target;
    const settings *s;
    const word *shape, *source_steps, *target_steps;
    word blocks, strips, strip;
} job;

static void reduce_rows(const void *given, word first, word end) {
    const job *j = given;
    const settings *s = j->s;
    for (word item = first; item < end; item++) {
        word row = item / j->blocks, block = item % j->blocks, start = block * SUM_BLOCK;
        const real *x = j->source + offset_of(row, s->rank, j->shape, j->source_steps);
        word count = MIN(s->terms - start, SUM_BLOCK);
        x += start * s->term_step;
        j->target[offset_of(row, s->rank, j->shape, j->target_steps) + block * s->block_step] =
            s->is_max ? reduce_row(1, x, s->term_step, count)
                      : reduce_row(0, x, s->term_step, count);
    }
}

/* One lane of `width` neighbouring results: every SUM_LANES-th term, in order. */
INLINE void fill_lane(int is_max, real *total, const real *x, word step, word across, word count,
                      word width) {
    word c = 0;
    for (; across == 1 && c + 4 * LANES <= width; c += 4 * LANES) {
        reals sums[4] = {identity(is_max), identity(is_max), identity(is_max), identity(is_max)};
        for (word i = 0; i < count; i += SUM_LANES) {
            _Pragma("GCC unroll 4") for (int r = 0; r < 4; r++)
                sums[r] = combine(is_max, sums[r], load(x + i * step + c + r * LANES));
        }
        _Pragma("GCC unroll 4") for (int r = 0; r < 4; r++) store(total + c + r * LANES, sums[r]);
    }
    for (; c < width; c += LANES) {
        reals sum = identity(is_max);
        for (word i = 0; i < count; i += SUM_LANES)
            sum = combine(is_max, sum, gather(x + i * step + c * across, across, width - c));
        store(total + c, sum);
    }
}

/* Fold the lanes that are `apart` from each other, depth first, so that few are kept at once. */
static void fold_lanes(int is_max, real *total, const real *x, word step, word across, word count,
                       word width, word apart) {
    if (apart == SUM_LANES) {
        if (is_max) fill_lane(1, total, x, step, across, count, width);
        else fill_lane(0, total, x, step, across, count, width);
        return;
    }
    fold_lanes(is_max, total, x, step, across, count, width, 2 * apart);
    if (count <= apart) return;
    real *other = total + STRIP;
    fold_lanes(is_max, other, x + apart * step, step, across, count - apart, width, 2 * apart);
    for (word c = 0; c < width; c += LANES)
        store(total + c, combine(is_max, load(total + c), load(other + c)));
}

static void reduce_columns(const void *given, word first, word end) {
    const job *j = given;
    const settings *s = j->s;
    const word last = s->rank - 1, columns = j->shape[last], step = j->target_steps[last];
    const word across = j->source_steps[last];
    _Alignas(64) real total[6 * STRIP];
    for (word item = first; item < end; item++) {
        word column = item % j->strips * j->strip, block = item / j->strips % j->blocks;
        word row = item / j->strips / j->blocks, width = MIN(columns - column, j->strip);
        const real *x = j->source + offset_of(row, last, j->shape, j->source_steps);
        real *y =
            j->target + offset_of(row, last, j->shape, j->target_steps) + block * s->block_step;
        x += column * across + block * SUM_BLOCK * s->term_step;
        fold_lanes(s->is_max, total, x, s->term_step, across,
                   MIN(s->terms - block * SUM_BLOCK, SUM_BLOCK), width, 1);
        for (word c = 0; c < width; c += LANES)
            scatter(y + (column + c) * step, step, width - c, canonical(load(total + c)));
    }
}

void ik_reduce(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    const word last = s->rank - 1, *shape = s->rest;
    job j = {(const real *)operands[0], (real *)operands[1], s, shape, shape + s->rank,
             shape + 2 * s->rank, CEIL_DIV(s->terms, SUM_BLOCK)};
    /* Strips are narrower if the threads would not get equal shares. */
    const word threads = team->threads(s->cost), others = product(last, shape) * j.blocks;
    word strips = CEIL_DIV(shape[last], STRIP);
    if (others % threads && others < 4 * threads) strips = CEIL_DIV(strips, threads) * threads;
    j.strip = CEIL_DIV(CEIL_DIV(shape[last], strips), 4 * LANES) * 4 * LANES;
    j.strips = CEIL_DIV(shape[last], j.strip);
    const int is_short = s->terms <= FEW_TERMS && shape[last] >= LANES;
    if (is_short || (j.source_steps[last] == 1 && s->term_step != 1))
        team->split(reduce_columns, &j, others * j.strips, s->cost);
    else
        team->split(reduce_rows, &j, product(s->rank, shape) * j.blocks, s->cost);
}
