/* b is a strided matrix of the result's type. */
#define MOST_COLUMNS BLOCK_BYTES

INLINE reals load_b(const element *p) { return load(p); }
INLINE reals term_of(reals lanes, int which) { return lanes; }

static void multiply_pass(const job *j, part *x, word k, pass p) {
    const matrix b = {x->b, j->s->b_row, j->s->b_column};
    pack_b(x->scratch, from(b, k, x->left), p.depth, x->n);
    sweep_rows(j, x, p, 0, k);
}
