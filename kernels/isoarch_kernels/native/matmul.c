/* Matrix products in which every element is fma(a[i][k], b[k][j], total) for k = 0, 1, 2 ...
 *
 * Vectors and threads run across i and j, never along k. When k is cut into blocks, the next
 * block starts from the totals that the last one stored. So blocking changes no bit. Only with the
 * setting `block` does each one start from zero, and is then added to the totals.
 *
 * A block of b is packed to stay in the L2 cache. A few rows of a, in L1, sweep across it. One of
 * the files read_*.c comes before this, and knows how b lies. It defines:
 *
 *   start_part     prepare, and take any columns that need no packing; it gives their number
 *   multiply_pass  pack a block of b, and sweep across it
 *   is_streamed    whether no column is packed but those at the edge, so parts may be of any width
 */
#define SMALL_NANOSECONDS 1000

static void multiply(const job *j, part x) {
    const word done = start_part(j, &x);
    part streamed = x;
    streamed.n = done;
    if (done) finish_rows(j, &streamed, x.m);
    x.left += done, x.c += done, x.n -= done;
    for (word k = 0; x.n && k < j->s->k; k += j->depth)
        multiply_pass(j, &x, k, pass_at(j->s, k, j->depth));
    finish_rows(j, &x, x.m);
}

/* Where a part starts, when `size` is cut into nearly equal multiples of `unit`. */
static word boundary(word part, word parts, word size, word unit) {
    return MIN(CEIL_DIV(size, unit) * part / parts * unit, size);
}

static void multiply_parts(const void *given, word first, word end) {
    const job *j = given;
    const matmul_settings *s = j->s;
    const word *a_steps = s->rest + s->rank, *b_steps = a_steps + s->rank;
    const word *c_steps = b_steps + s->rank;
    part x = {.scratch = j->team->scratch()};
    word down = first % j->row_parts, batch = first / j->row_parts % j->batches;
    word across = first / j->row_parts / j->batches;
    for (word item = first; item < end; item++) {
        if (item == first || j->row_parts > 1) {
            x.top = boundary(down, j->row_parts, s->m, TILE_ROWS);
            x.m = boundary(down + 1, j->row_parts, s->m, TILE_ROWS) - x.top;
        }
        if (!x.is_like_last) {
            x.left = boundary(across, j->column_parts, s->n, TILE_COLUMNS);
            x.n = boundary(across + 1, j->column_parts, s->n, TILE_COLUMNS) - x.left;
        }
        x.a = from(j->a, x.top, 0), x.batch = batch;
        x.a.at += offset_of(batch, s->rank, s->rest, a_steps);
        x.b = j->b + offset_of(batch, s->rank, s->rest, b_steps);
        x.c = j->c + offset_of(batch, s->rank, s->rest, c_steps) + x.top * s->c_row + x.left;
        multiply(j, x);
        x.is_like_last = 1;
        if (++down < j->row_parts) continue;
        down = 0;
        if (++batch == j->batches) batch = 0, across++, x.is_like_last = 0;
    }
}

/* Cut the result so that a block of b fits the cache, and the threads get equal shares. */
static void choose_parts(job *j, word threads) {
    const matmul_settings *s = j->s;
    word passes = CEIL_DIV(s->k, DEPTH), panels = CEIL_DIV(s->n, TILE_COLUMNS);
    j->depth = CEIL_DIV(s->block ? MIN(s->block, s->k) : CEIL_DIV(s->k, passes), 16) * 16;
    word fitting = MIN(BLOCK_BYTES / WIDE / j->depth, MOST_COLUMNS) / TILE_COLUMNS;
    j->column_parts = is_streamed(j) ? 1 : CEIL_DIV(panels, fitting);
    j->row_parts = 1;
    for (;;) {
        word parts = j->batches * j->row_parts * j->column_parts;
        if (parts % threads == 0 || parts >= 8 * threads) break;
        int more_rows = s->m / j->row_parts >= 2 * TILE_ROWS;
        int more_columns = j->column_parts < panels;
        if (more_rows && (!more_columns || s->m / j->row_parts > 8 * s->n / j->column_parts))
            j->row_parts++;
        else if (more_columns) j->column_parts++;
        else break;
    }
}

void ik_matmul(char *const *operands, const word *words, const team *team) {
    const matmul_settings *s = (const matmul_settings *)words;
    job j = {
        .a = {(const real *)operands[0], s->a_row, s->a_column},
        .b = (const element *)operands[1], .c = (real *)operands[2 + s->result],
        .s = s, .batches = product(s->rank, s->rest), .team = team, .operands = operands,
    };
    if (j.batches == 1 && s->cost < SMALL_NANOSECONDS && s->k <= 16 && s->n <= 1024) {
        /* Sharing out so little would take as long as the product. */
        j.depth = 16;
        multiply(&j, (part){j.a, j.b, j.c, team->scratch(), s->m, s->n});
        return;
    }
    choose_parts(&j, team->threads(s->cost));
    team->split(multiply_parts, &j, j.batches * j.row_parts * j.column_parts, s->cost);
}
