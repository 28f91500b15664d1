/* A loop's sum of a row, whose term i goes to lane i % SUM_LANES. */
#define SUM_VECTORS (SUM_LANES / LANES)

/* The vectors take turns at the front. Folding in halves pairs the same ones after any number of
 * turns, and addition commutes. Lanes start from +0, so none is -0, and a zero changes none. */
#define RUNNING_SUM(T) \
    INLINE void add_terms_##T(T *lanes, word count, T terms) { \
        if (count < LANES) terms = select_##T((mask)(lane_numbers() < (int)count), terms, (T){0}); \
        const T total = lanes[0] + terms; \
        UNROLLED for (int i = 1; i < SUM_VECTORS; i++) lanes[i - 1] = lanes[i]; \
        lanes[SUM_VECTORS - 1] = total; \
    } \
    INLINE T folded_##T(T *lanes) { \
        UNROLLED for (int half = SUM_VECTORS / 2; half; half /= 2) { \
            UNROLLED for (int i = 0; i < half; i++) lanes[i] += lanes[i + half]; \
        } \
        T total = lanes[0]; \
        UNROLLED for (int half = LANES / 2; half; half /= 2) { \
            T other = total; \
            UNROLLED EACH(i) other[i] = total[i ^ half]; \
            total += other; \
        } \
        return canonical_##T(total); \
    }
RUNNING_SUM(f32)
#if WIDE == 8
RUNNING_SUM(f64)
#endif
