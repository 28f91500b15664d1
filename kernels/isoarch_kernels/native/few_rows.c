/* Products with a few rows. They are bound by reading b, so b is read once, where it lies.
 *
 * Each element still takes its fmas in the order of k. matmul.c's definitions come before this.
 */
#define STRIP (2048 / WIDE)
#define STREAMS 8

/* b's rows are contiguous: several stream past totals that stay in the L1 cache. */
static void along_rows(pass p, word m, word n, matrix a, matrix b, real *totals) {
    word k = 0;
    for (; k + STREAMS <= p.depth; k += STREAMS)
        for (word i = 0; i < m; i++) {
            reals factors[STREAMS];
            UNROLLED for (int s = 0; s < STREAMS; s++) factors[s] = splat(*from(a, i, k + s).at);
            const real *x = from(b, k, 0).at;
            for (word j = 0; j < n; j += LANES) {
                reals total = load(totals + i * n + j);
                UNROLLED for (int s = 0; s < STREAMS; s++)
                    total = OF_REALS(accumulate)(factors[s], load(x + s * b.row + j), total);
                store(totals + i * n + j, total);
            }
        }
    for (; k < p.depth; k++)
        for (word i = 0; i < m; i++)
            for (word j = 0; j < n; j += LANES)
                store(totals + i * n + j,
                      OF_REALS(accumulate)(splat(*from(a, i, k).at), load(from(b, k, j).at),
                                           load(totals + i * n + j)));
}

/* b's columns are contiguous: a panel of it is transposed into the L1 cache, a square at a time. */
static void along_columns(pass p, word m, matrix a, matrix b, real *totals) {
    _Alignas(64) real panel[SQUARE * TILE_COLUMNS];
    word k = 0;
    if (m == 1) {
        reals sums[TILE_VECTORS];
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sums[v] = load(totals + v * LANES);
        for (; k + SQUARE <= p.depth; k += SQUARE) {
            UNROLLED for (int j = 0; j < TILE_COLUMNS; j += SQUARE)
                transpose_square(panel + j, from(b, k, j).at, b.column);
            UNROLLED for (int s = 0; s < SQUARE; s++) {
                reals factor = splat(*from(a, 0, k + s).at);
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    sums[v] = OF_REALS(accumulate)(
                        factor, load(panel + s * TILE_COLUMNS + v * LANES), sums[v]);
            }
        }
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) store(totals + v * LANES, sums[v]);
    }
    for (; k < p.depth; k += SQUARE) {
        pass part = {MIN(p.depth - k, SQUARE)};
        matrix rows = from(a, 0, k);
        pack_b(panel, from(b, k, 0), part.depth, TILE_COLUMNS);
        tiles[m](&part, &rows, panel, totals, TILE_COLUMNS);
    }
}

/* n is a multiple of TILE_COLUMNS. */
static void multiply_few_rows(const job *j, matrix a, matrix b, real *c, word m, word n) {
    real *totals = j->team->scratch();
    const word width = b.column == 1 ? 8 * STRIP / m / TILE_COLUMNS * TILE_COLUMNS : TILE_COLUMNS;
    const word depth = j->block ? j->block : j->k;
    for (word left = 0; left < n; left += width)
        for (word k = 0; k < j->k; k += depth) {
            const word columns = MIN(n - left, width);
            pass p = {MIN(j->k - k, depth), .adds = k > 0, .is_last = k + depth >= j->k};
            for (word i = 0; i < m * columns; i += LANES) store(totals + i, (reals){0});
            if (b.column == 1) along_rows(p, m, columns, from(a, 0, k), from(b, k, left), totals);
            else along_columns(p, m, from(a, 0, k), from(b, k, left), totals);
            for (word i = 0; i < m; i++)
                for (word x = 0; x < columns; x += LANES) {
                    real *to = c + i * j->n + left + x;
                    store(to, finished(p, load(totals + i * columns + x), to));
                }
        }
}
