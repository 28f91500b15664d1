/* A product's epilogue: a loop over its result, whose columns are cut into lines of `width`. */

/* The rest has each operand's steps along a line, in elements; then in bytes, those along a line,
 * between lines and between rows; then each one's for the batch's axes. */
typedef struct { word loop, operands, reads, width, rest[]; } epilogue;
typedef void (*loop_fn)(char *const *operands, const word *row_bytes, const word *steps, word rows,
                        word columns);

/* `operands` are those of the step: the two factors, what the loop reads, then the product. */
static void run_epilogue(const matmul_settings *s, char *const *operands, word batch, word top,
                         word rows, word left, word columns) {
    const epilogue *e = (const epilogue *)((const word *)s + s->epilogue);
    const word count = e->operands, *steps = e->rest, *column_bytes = steps + count;
    const word *line_bytes = column_bytes + count, *row_bytes = line_bytes + count;
    char *first[count], *at[count];
    for (word i = 0; i < count; i++)
        first[i] = operands[2 + i + (i >= e->reads)] + top * row_bytes[i] +
                   offset_of(batch, s->rank, s->rest, row_bytes + count + i * s->rank);
    for (word line = left / e->width, place = left % e->width; columns > 0; line++, place = 0) {
        const word length = MIN(e->width - place, columns);
        for (word i = 0; i < count; i++)
            at[i] = first[i] + line * line_bytes[i] + place * column_bytes[i];
        ((loop_fn)e->loop)(at, row_bytes, steps, rows, length);
        columns -= length;
    }
}
