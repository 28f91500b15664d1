/* b is a strided matrix of the result's type. */
#define MOST_COLUMNS BLOCK_BYTES
/* So few rows would not repay the packing of b, unless its panels are narrow: those are slow to
 * read in place. */
#define UNPACKED_ROWS (VECTOR_BYTES == 64 ? 32 : 0)

INLINE reals load_b(const element *p) { return load(p); }
INLINE reals term_of(reals lanes, int which) { return lanes; }

static void sweep_in_place(const part *x, pass p, matrix a, matrix b, word c_row) {
    for (word j = 0; j < x->n; j += TILE_COLUMNS)
        for (word i = 0, rows; i < x->m; i += rows) {
            const matrix some = from(a, i, 0);
            rows = rows_of(x->m - i);
            tiles.of_rows[rows - 1](&p, &some, b.at + j, b.row, x->c + i * c_row + j, c_row);
        }
}

static void multiply_pass(const job *j, part *x, word k, pass p) {
    const matmul_settings *s = j->s;
    const matrix b = from((matrix){x->b, s->b_row, s->b_column}, k, x->left);
    if (x->m <= UNPACKED_ROWS && b.column == 1 && x->n % TILE_COLUMNS == 0)
        return sweep_in_place(x, p, from(x->a, 0, k), b, s->c_row);
    pack_b(x->scratch, b, p.depth, x->n);
    sweep_rows(j, x, p, 0, k);
}
