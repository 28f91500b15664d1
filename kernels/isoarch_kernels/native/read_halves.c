/* b is a strided matrix of bfloat16, or with IS_FLOAT16 of float16, and the rest is float32.
 *
 * A block of b is packed in pairs of terms, with the earlier in the high half of a lane. Those are
 * widened for the usual tiles, unless vdpbf16ps is sure to give the bits of two fmas.
 */
#define MOST_COLUMNS BLOCK_BYTES
#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

#if IS_FLOAT16
/* With no arithmetic on subnormals, which some processors are slow at. */
INLINE reals earlier(u32 pair) {
    const u32 moved = pair >> 3 & 0x0fffe000, normal = moved + (112 << 23);
    const reals small = (reals)(normal + (1 << 23)) - 0x1p-14f;
    const u32 special = (u32)((i32)moved >= 0x0f800000) & 0x7f800000;
    const reals magnitude = choose((mask)((i32)moved < 1 << 23), small, (reals)(normal | special));
    return (reals)((u32)magnitude | (pair & 0x80000000));
}
#else
INLINE reals earlier(u32 pair) { return (reals)(pair & 0xffff0000); }
#endif
INLINE reals later(u32 pair) { return earlier(pair << 16); }
INLINE reals load_b(const element *p) { return later(CONVERT(load_u16(p), u32)); }

INLINE reals term_of(reals lanes, int which) {
    return which == IS_LITTLE_ENDIAN ? earlier((u32)lanes) : later((u32)lanes);
}

INLINE uint32_t *place_of(uint32_t *panels, word pairs, word k, word j) {
    return panels + (j - j % TILE_COLUMNS) * pairs + k * TILE_COLUMNS + j % TILE_COLUMNS;
}

/* From columns that are contiguous, and so already hold pairs. */
INLINE void pack_square(uint32_t *to, const uint32_t *b, word step, word pairs, word columns) {
    reals x[LANES];
    UNROLLED EACH(j) {
        u32 v = {0};
        if (j < columns) v = pairs >= LANES ? load_u32(b) : load_some_u32(b, pairs);
        x[j] = (reals)(IS_LITTLE_ENDIAN ? v << 16 | v >> 16 : v), b += step;
    }
    transpose(x);
    UNROLLED EACH(k) if (k < pairs) store_u32(to + k * TILE_COLUMNS, (u32)x[k]);
}

OUTLINE void pack_edge(uint32_t *to, const uint32_t *b, word step, word pairs, word columns) {
    pack_square(to, b, step, pairs, columns);
}

static void pack_pairs(uint32_t *to, const element *b, word row, word column, word depth, word n) {
    const word pairs = CEIL_DIV(depth, 2), size = pairs * CEIL_DIV(n, TILE_COLUMNS) * TILE_COLUMNS;
    if (row == 1 && (column | depth | (uintptr_t)b / 2) % 2 == 0) {
        for (word j = 0; j * pairs < size; j += LANES)
            for (word k = 0; k < pairs; k += LANES) {
                const uint32_t *p = (const uint32_t *)(b + j * column) + k;
                uint32_t *rows = place_of(to, pairs, k, j);
                if (j + LANES <= n && k + LANES <= pairs)
                    pack_square(rows, p, column / 2, LANES, LANES);
                else pack_edge(rows, p, column / 2, pairs - k, n - j);
            }
        return;
    }
    for (word k = 0; k < depth; k += 2)
        for (word j = 0; j * pairs < size; j += LANES) {
            u32 terms[2];
            UNROLLED for (int t = 0; t < 2; t++) {
                const element *p = b + (k + t) * row + j * column;
                const word count = k + t < depth ? n - j : 0;
                const int is_whole = column == 1 && count >= LANES;
                terms[t] = CONVERT(is_whole ? load_u16(p) : gather_u16(p, column, count), u32);
            }
            store_u32(place_of(to, pairs, k / 2, j), terms[0] << 16 | terms[1]);
        }
}

static void widen_pairs(real *to, const uint32_t *pairs, word depth, word n) {
    for (word j = 0; j < n; j += TILE_COLUMNS)
        for (word k = 0; k < depth; k += 2, pairs += TILE_COLUMNS) {
            real *rows = to + j * depth + k * TILE_COLUMNS;
            UNROLLED for (int v = 0; v < TILE_COLUMNS; v += LANES) {
                store(rows + v, earlier(load_u32(pairs + v)));
                if (k + 1 < depth) store(rows + TILE_COLUMNS + v, later(load_u32(pairs + v)));
            }
        }
}

#if !IS_FLOAT16 && defined(__AVX512BW__) && (__GNUC__ >= 10 || __clang_major__ >= 9)
typedef uint16_t halves_of_lanes __attribute__((vector_size(VECTOR_BYTES)));

INLINE reals take_pair(reals a, reals b, reals total) {
    __asm__("vdpbf16ps %2,%1,%0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}
TILE_SET(pair_tiles, take_pair)

/* vdpbf16ps flushes subnormals. If each term is zero or in [2**-56, 2**56), every total is a
 * multiple of 2**-126, so none is subnormal, and 256 terms can't overflow. */
static int are_moderate(const uint32_t *pairs, word size) {
    halves_of_lanes others = {0};
    for (word i = 0; i < size; i += LANES) {
        const halves_of_lanes x = (halves_of_lanes)load_u32(pairs + i) & 0x7fff;
        others |= x & (halves_of_lanes)(x - ((127 - 56) << 7) >= (112 << 7));
    }
    uint32_t any = 0;
    EACH(i) any |= ((u32)others)[i];
    return !any;
}

/* A few rows of a in pairs. It gives 0 unless they are moderate, and are all bfloat16. */
static int pack_pairs_of_a(uint32_t *to, matrix a, word rows, word depth) {
    const word width = CEIL_DIV(depth, 2 * LANES) * LANES;
    i32 evens = {0};
    u32 all = {0};
    UNROLLED EACH(i) evens[i] = 2 * i;
    const i32 odds = evens + 1;
    for (word i = 0; i < rows; i++)
        for (word k = 0; k < depth; k += 2 * LANES) {
            const u32 low = (u32)load_some(from(a, i, k).at, depth - k);
            const u32 high = (u32)load_some(from(a, i, k + LANES).at, depth - k - LANES);
            store_u32(to + i * width + k / 2,
                      MIXED(low, high, evens) | MIXED(low, high, odds) >> 16);
            all |= low | high;
        }
    uint32_t any = 0;
    EACH(i) any |= all[i];
    return !(any & 0xffff) && are_moderate(to, rows * width);
}

static int has_instruction(void) {
    unsigned leaves = 7, features = 7, b, first = 0, second = 1, d;
    __asm__("cpuid" : "+a"(leaves), "=b"(b), "+c"(first), "=d"(d));
    __asm__("cpuid" : "+a"(features), "=b"(b), "+c"(second), "=d"(d));
    return leaves >= 1 && features >> 5 & 1;
}

/* Terms with few digits and near exponents often tie or cancel, and far ones show the order. */
static int has_known_answers(void) {
    u32 state = {0};
    EACH(i) state[i] = 0x9e3779b9u * (i + 1);
    for (int chain = 0; chain < 256; chain++) {
        const uint32_t varied = chain % 4 ? 0x8000 | 0x7ff >> chain % 4 : 0x8fc0;
        reals found = {0}, wanted = {0};
        for (int k = 0; k < 8; k++) {
            u32 x[2];
            for (int i = 0; i < 2; i++) {
                state ^= state << 13, state ^= state >> 17, state ^= state << 5;
                x[i] = (state & varied * 0x10001) | 0x30003000;
            }
            found = take_pair((reals)x[0], (reals)x[1], found);
            wanted = accumulate(earlier(x[0]), earlier(x[1]), wanted);
            wanted = accumulate(later(x[0]), later(x[1]), wanted);
            if (memcmp(&found, &wanted, sizeof found)) return 0;
        }
    }
    return 1;
}

static word ticks_of(const tile_set *set, word depth) {
    static const real zeros[64 * TILE_COLUMNS];
    real c[TILE_ROWS * TILE_COLUMNS];
    word least = INT64_MAX;
    for (int i = 0; i < 32; i++) {
        const word start = __builtin_ia32_rdtsc();
        for (int again = 0; again < 4; again++)
            sweep(set, (pass){depth, 1}, TILE_ROWS, TILE_COLUMNS, (matrix){zeros, 64, 1}, zeros, c,
                  TILE_COLUMNS, &(lookahead){0});
        const word ticks = __builtin_ia32_rdtsc() - start;
        least = MIN(least, ticks);
    }
    return least;
}

/* A processor may have the instruction and be no faster for it. The choice changes no bit. */
static int takes_pairs(void) {
    static int known;
    if (!__atomic_load_n(&known, __ATOMIC_RELAXED)) {
        const int does = has_instruction() && has_known_answers() &&
                         ticks_of(&pair_tiles, 32) < ticks_of(&tiles, 64);
        __atomic_store_n(&known, 1 + does, __ATOMIC_RELAXED);
    }
    return __atomic_load_n(&known, __ATOMIC_RELAXED) - 1;
}

/* It gives the number of rows that it took, from the first on. */
static word sweep_pairs(pass p, word m, word n, matrix a, const uint32_t *b, uint32_t *packed_a,
                        real *c, word c_row, lookahead next) {
    const word depth = p.depth, width = CEIL_DIV(depth, 2 * LANES) * LANES;
    p.depth = CEIL_DIV(depth, 2);
    /* Totals that another pass stored could be subnormal. */
    if (!(p.is_first || p.adds) || a.column != 1 || !takes_pairs()) return 0;
    if (!are_moderate(b, p.depth * CEIL_DIV(n, TILE_COLUMNS) * TILE_COLUMNS)) return 0;
    for (word i = 0; i < m; i += TILE_ROWS) {
        const word rows = MIN(m - i, TILE_ROWS);
        if (!pack_pairs_of_a(packed_a, from(a, i, 0), rows, depth)) return i;
        sweep(&pair_tiles, p, rows, n, (matrix){(real *)packed_a, width, 1}, (const real *)b,
              c + i * c_row, c_row, &next);
    }
    return m;
}
#else
#define sweep_pairs(...) 0
#endif

/* That of the next pass, or else the first of the columns that follow. */
static lookahead next_block(const matmul_settings *s, const part *x, word k) {
    const word left = k < s->k ? x->left : x->left + x->n, n = MIN(x->n, s->n - left);
    const word depth = MIN(s->k - k % s->k, DEPTH), size = sizeof(element);
    const char *at = (const char *)(x->b + k % s->k * s->b_row + left * s->b_column);
    lookahead next = s->b_row == 1 ? (lookahead){at, depth * size, s->b_column * size, n}
                                   : (lookahead){at, n * size, s->b_row * size, depth};
    next.each = CEIL_DIV(next.runs, CEIL_DIV(x->m, TILE_ROWS) * CEIL_DIV(x->n, TILE_COLUMNS));
    return next;
}

static void multiply_pass(const job *j, part *x, word k, pass p) {
    const matmul_settings *s = j->s;
    uint32_t *pairs = (uint32_t *)x->scratch + BLOCK_BYTES / WIDE;
    real *packed_a = packed_a_in(x->scratch);
    const matrix a = from(x->a, 0, k);
    pack_pairs(pairs, x->b + k * s->b_row + x->left * s->b_column, s->b_row, s->b_column, p.depth,
               x->n);
    const word i = sweep_pairs(p, x->m, x->n, a, pairs, (uint32_t *)packed_a, x->c, s->c_row,
                               next_block(s, x, k + p.depth));
    if (i == x->m) return;
    widen_pairs(x->scratch, pairs, p.depth, x->n);
    sweep_rows(j, x, p, i, k);
}
