/* Moving elements between lanes. */
INLINE mask lane_numbers(void) {
    static const union { typeof((mask){0}[0]) all[16]; mask some; } numbers = {
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
    return numbers.some;
}

/* Every other element, of a type as wide as a lane. No memory is touched past the last. */
#define EVENS(T, p, count) ({ \
    const word reach_ = 2 * MIN(count, LANES) - 1; \
    const T low_ = load_some_##T(p, reach_), high_ = load_some_##T(p + LANES, reach_ - LANES); \
    const mask evens_ = lane_numbers() * 2; \
    MIXED(low_, high_, evens_); })

/* Shuffles within 16 bytes are the cheapest, so each such square is transposed, and then the
 * squares are. The compiler picks the instructions, since these indices are constants. */
INLINE void transpose(reals x[LANES]) {
    enum { SIDE = 16 / WIDE, SQUARES = LANES / SIDE };
    const mask index = lane_numbers(), within = index % SIDE;
    const mask zipped = index - within + within / 2 + within % 2 * LANES;
    const mask even = (index - within) * 2 + within;
    reals y[LANES];
    UNROLLED for (int round = 1; round < SIDE; round *= 2) {
        UNROLLED EACH(i) {
            const int first = i - i % SIDE + i % SIDE / 2;
            const mask lanes = zipped + i % 2 * SIDE / 2;
            y[i] = MIXED(x[first], x[first + SIDE / 2], lanes);
        }
        UNROLLED EACH(i) x[i] = y[i];
    }
    UNROLLED for (int round = 1; round < SQUARES; round *= 2) {
        UNROLLED EACH(i) {
            const int first = i / SIDE * 2 % SQUARES * SIDE + i % SIDE;
            const mask lanes = even + i * 2 / LANES * SIDE;
            y[i] = MIXED(x[first], x[first + SIDE], lanes);
        }
        UNROLLED EACH(i) x[i] = y[i];
    }
}
