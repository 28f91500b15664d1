/* The settings of ik_matmul, and how another step calls it. */
typedef struct {
    word cost, block, adds, m, n, k, a_row, a_column, b_row, b_column, c_row, rank, rest[];
} matmul_settings;
typedef struct { const real *at; word row, column; } matrix;

INLINE matrix from(matrix x, word i, word j) {
    return (matrix){x.at + i * x.row + j * x.column, x.row, x.column};
}

INLINE matrix transposed(matrix x) { return (matrix){x.at, x.column, x.row}; }

/* A step that is made of products: threads take its items in turn, each with memory of its own. */
typedef struct crew crew;
struct crew {
    void (*take)(const crew *, word item, real *memory);
    step_fn matmul;
    const team *team;
    word items, bytes, members, next;
    char *memory;
};

/* c = a b in blocks. With `adds`, c holds the total of the blocks before these. */
static inline void blocked_product(const crew *w, matrix c, matrix a, matrix b, word m, word n,
                                   word k, int adds) {
    /* A crew of one leaves the threads to its products. */
    const word cost = w->members > 1 ? 0 : m * n * k / 40;
    matmul_settings s = {cost, PRODUCT_BLOCK, adds, m, n, k,
                         a.row, a.column, b.row, b.column, c.row};
    w->matmul((char *const[]){(char *)a.at, (char *)b.at, (char *)c.at}, &s.cost, w->team);
}

static inline void take_items(const void *given, word member, word end) {
    crew *w = (crew *)given;
    for (word item; (item = __atomic_fetch_add(&w->next, 1, __ATOMIC_RELAXED)) < w->items;)
        w->take(w, item, (real *)(w->memory + member * w->bytes));
}

static inline void run_crew(crew *w, word cost) {
    w->members = MIN(w->team->threads(cost), w->items);
    w->bytes = CEIL_DIV(w->bytes, 256) * 256;
    if ((w->memory = w->team->spare(w->members * w->bytes)))
        w->team->split(take_items, w, w->members, cost);
}
