/* Share the lines of a sequential routine among the threads.
 *
 * `run_together` takes `width` neighbouring lines, in which each operand is `across` bytes further
 * on. Lines that lie side by side are taken in strips, so that cache lines are used whole.
 */
typedef struct { word cost, count, size, strip, operands, rank, rest[]; } settings;
typedef struct { char *const *operands; const settings *s; word strip, strips; } job;

#ifdef MOST_LINES
/* With a constant width, each line's total has a register. */
static void run_together(char **at, const word *steps, const word *across, word width, word count,
                         word size) {
    if (ARE_SIDE_BY_SIDE) take_lines(at, steps, across, 0, width, count, size);
    else if (MOST_LINES > 1 && width == MOST_LINES)
        take_lines(at, steps, across, 0, MOST_LINES, count, size);
    else for (word w = 0; w < width; w++) take_lines(at, steps, across, w, 1, count, size);
}
#endif

static void run_lines(const void *given, word first, word end) {
    const job *j = given;
    const settings *s = j->s;
    const word *shape = s->rest, *steps = shape + s->rank, *outer_bytes = steps + s->operands;
    const word last = s->rank - 1;
    for (word item = first; item < end; item++) {
        const word column = item % j->strips * j->strip;
        char *at[s->operands];
        word across[s->operands];
        for (word i = 0; i < s->operands; i++) {
            const word *bytes = outer_bytes + i * s->rank;
            across[i] = bytes[last];
            at[i] = j->operands[i] + offset_of(item / j->strips, last, shape, bytes) +
                    column * across[i];
        }
        run_together(at, steps, across, MIN(shape[last] - column, j->strip), s->count, s->size);
    }
}

void ik_lines(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    const word last = s->rank - 1, columns = s->rest[last];
    const word share = CEIL_DIV(columns, 16 * team->threads(s->cost)) * 16;
    job j = {operands, s, MIN(s->strip, share), CEIL_DIV(columns, MIN(s->strip, share))};
    team->split(run_lines, &j, product(last, s->rest) * j.strips, s->cost);
}
