/* The settings of ik_matmul, and how another step calls it. */
typedef struct {
    word cost, block, adds, m, n, k, a_row, a_column, b_row, b_column, c_row;
    word result, epilogue; /* the operand that c is, less 2; where the epilogue is, or 0 */
    word rank, rest[];
} matmul_settings;
typedef struct { const real *at; word row, column; } matrix;

INLINE matrix from(matrix x, word i, word j) {
    return (matrix){x.at + i * x.row + j * x.column, x.row, x.column};
}

INLINE matrix transposed(matrix x) { return (matrix){x.at, x.column, x.row}; }

/* Or the compiler would work out all that follows from it beforehand, and keep that in memory. */
INLINE const real *opaque(const real *p) {
    __asm__ volatile("" : "+r"(p));
    return p;
}

/* c = a b in blocks. With `adds`, c holds the total of the blocks before these. */
static inline void blocked_product(const crew *w, matrix c, matrix a, matrix b, word m, word n,
                                   word k, int adds) {
    /* A crew of one leaves the threads to its products. */
    const word cost = w->members > 1 ? 0 : m * n * k / 40;
    matmul_settings s = {cost, PRODUCT_BLOCK, adds, m, n, k,
                         a.row, a.column, b.row, b.column, c.row};
    w->matmul((char *const[]){(char *)a.at, (char *)b.at, (char *)c.at}, &s.cost, w->team);
}
