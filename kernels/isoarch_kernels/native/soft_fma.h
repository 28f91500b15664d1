/* fma for x86-64 without the instruction. The C library's would use it wherever it exists. */
#if defined(__x86_64__) && !defined(__FMA__)

static inline uint64_t bits_of(double x) { uint64_t u; memcpy(&u, &x, 8); return u; }
static inline double double_of(uint64_t u) { double x; memcpy(&x, &u, 8); return x; }

/* In double the product is exact. Rounding the sum to odd keeps the second rounding right. */
static inline float soft_fmaf(float a, float b, float c) {
    double product = (double)a * b, total = product + c, moved = total - product;
    double error = (product - (total - moved)) + (c - moved);
    uint64_t inexact = __builtin_fabs(error) > 0;
    uint64_t too_far = inexact & (bits_of(error) ^ bits_of(total)) >> 63;
    return (float)double_of((bits_of(total) - too_far) | inexact);
}

/* digits * 2**exponent */
typedef struct { unsigned __int128 digits; int exponent; } wide;

static inline wide widen(double x) {
    uint64_t biased = bits_of(x) >> 52 & 0x7ff, fraction = bits_of(x) & 0xfffffffffffff;
    return biased ? (wide){fraction | 1ull << 52, (int)biased - 1075} : (wide){fraction, -1074};
}

static inline int top_bit(wide x) {
    uint64_t high = x.digits >> 64;
    return x.exponent + (high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll(x.digits));
}

/* In units of 2**exponent. Whatever falls off the end sets the last bit. */
static inline unsigned __int128 in_units(wide x, int exponent) {
    int shift = exponent - x.exponent;
    if (shift <= 0) return x.digits << -shift;
    if (shift > 127) return 1;
    return x.digits >> shift | (x.digits << (128 - shift) != 0);
}

static __attribute__((unused)) double soft_fma(double a, double b, double c) {
    if (a == 0 || b == 0 || !__builtin_isfinite(a) || !__builtin_isfinite(b)) return a * b + c;
    if (!__builtin_isfinite(c)) return c;
    if (c == 0) return a * b;
    wide x = widen(a), y = widen(b), z = widen(c);
    wide p = {x.digits * y.digits, x.exponent + y.exponent};
    uint64_t p_sign = (bits_of(a) ^ bits_of(b)) >> 63, z_sign = bits_of(c) >> 63;
    int unit = (top_bit(p) > top_bit(z) ? top_bit(p) : top_bit(z)) - 125;
    unsigned __int128 u = in_units(p, unit), v = in_units(z, unit);
    wide sum = {p_sign == z_sign ? u + v : u > v ? u - v : v - u, unit};
    if (sum.digits == 0) return 0.0;
    uint64_t sign = (u > v ? p_sign : z_sign) << 63;
    if (top_bit(sum) > 1023) return double_of(sign | 0x7ff0000000000000);
    int last = top_bit(sum) - 52 > -1074 ? top_bit(sum) - 52 : -1074;
    uint64_t quarters = in_units(sum, last - 2);
    uint64_t rounded = (quarters + 1 + (quarters >> 2 & 1)) >> 2;
    /* The leading digit, and a carry out of the fraction, both add to the exponent. */
    return double_of(sign | (((uint64_t)(last + 1074) << 52) + rounded));
}

#endif
