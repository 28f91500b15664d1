/* Share the lines of a sequential routine among the threads. `line` is generated before this. */
typedef struct { word cost, count, size, operands, rank, rest[]; } settings;
typedef struct { char *const *operands; const settings *s; } job;

static void run_lines(const void *given, word first, word end) {
    const job *j = given;
    const settings *s = j->s;
    const word *shape = s->rest, *steps = shape + s->rank, *outer_bytes = steps + s->operands;
    for (word item = first; item < end; item++) {
        char *at[3];
        for (word i = 0; i < s->operands; i++)
            at[i] = j->operands[i] + offset_of(item, s->rank, shape, outer_bytes + i * s->rank);
        line(at, steps, s->count, s->size);
    }
}

void ik_lines(char *const *operands, const word *words, const team *team) {
    const settings *s = (const settings *)words;
    job j = {operands, s};
    team->split(run_lines, &j, product(s->rank, s->rest), s->cost);
}
