/* The sum or the maximum of up to SUM_BLOCK terms, in the order that reduce.c describes. */
#define REGISTERS (SUM_LANES / LANES)

#ifdef OF_INTEGERS
INLINE reals identity(int is_max) { return splat(is_max ? INT64_MIN : 0); }

INLINE reals combine(int is_max, reals a, reals b) {
    return is_max ? choose((mask)(a > b), a, b) : (reals)((u64)a + (u64)b);
}
#else
INLINE reals identity(int is_max) { return splat(is_max ? -__builtin_inf() : 0); }

INLINE reals combine(int is_max, reals a, reals b) {
    if (!is_max) return a + b;
    /* The two orders differ at most in the sign of zero, or in a NaN. All ones is a NaN too. */
    const mask both = (mask)OF_REALS(most)(a, b) & (mask)OF_REALS(most)(b, a);
    return (reals)(both | (mask)(a != a) | (mask)(b != b));
}
#endif

INLINE real folded(int is_max, reals total) {
    _Pragma("GCC unroll 4") for (int half = LANES / 2; half; half /= 2) {
        reals other;
        UNROLLED EACH(j) other[j] = total[j ^ half];
        total = combine(is_max, total, other);
    }
    return canonical(total)[0];
}

INLINE real reduce_row(int is_max, const real *x, word step, word count) {
    reals lanes[REGISTERS];
    word i = 0;
    UNROLLED for (int r = 0; r < REGISTERS; r++) lanes[r] = identity(is_max);
    for (; step == 1 && i + SUM_LANES <= count; i += SUM_LANES) {
        UNROLLED for (int r = 0; r < REGISTERS; r++)
            lanes[r] = combine(is_max, lanes[r], load(x + i + r * LANES));
    }
    mask index;
    EACH(j) index[j] = j;
    for (; i < count; i += SUM_LANES) {
        UNROLLED for (int r = 0; r < REGISTERS; r++) {
            int left = count - i - r * LANES;
            if (left <= 0) break;
            const real *p = x + (i + r * LANES) * step;
            reals terms = step == 1 ? load_some(p, left) : gather(p, step, left);
            lanes[r] = choose((mask)(index < left), combine(is_max, lanes[r], terms), lanes[r]);
        }
    }
    _Pragma("GCC unroll 4") for (int half = REGISTERS / 2; half; half /= 2) {
        _Pragma("GCC unroll 8") for (int r = 0; r < half; r++)
            lanes[r] = combine(is_max, lanes[r], lanes[r + half]);
    }
    return folded(is_max, lanes[0]);
}
