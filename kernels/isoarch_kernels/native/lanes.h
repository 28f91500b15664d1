/* The primitives of scalar programs, on LANES elements at a time.
 *
 * VECTOR_BYTES is a register's size and WIDE the size of the kernel's widest element. Every lane
 * is computed alone, so neither can change a bit. Instructions are named in assembly: that is
 * the same for gcc and clang and for every width, and immintrin.h takes longer to read than a
 * kernel takes to compile.
 *
 * In the macros, T is a vector type, I the integer vector of its size, s the last letter of its
 * instructions ("s" or "d"), and f that of the compiler's built-ins (f, or nothing).
 */
#define LANES (VECTOR_BYTES / WIDE)
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH(i) for (int i = 0; i < LANES; i++)
#define VECTOR(scalar) scalar __attribute__((vector_size(LANES * sizeof(scalar))))

typedef VECTOR(float) f32;
typedef VECTOR(double) f64;
typedef VECTOR(int32_t) i32;
typedef VECTOR(int64_t) i64;
typedef VECTOR(uint32_t) u32;
typedef VECTOR(uint64_t) u64;
typedef VECTOR(int16_t) i16;
typedef VECTOR(uint16_t) u16;
typedef VECTOR(int8_t) i8;
typedef VECTOR(uint8_t) u8;
#if WIDE == 4
typedef i32 mask;
#else
typedef i64 mask;
#endif

/* Given the choice, clang always takes memory. */
#ifdef __clang__
#define ANYWHERE "v"
#else
#define ANYWHERE "vm"
#endif

/* gcc converts between widths in halves, or lane by lane, where x86 has one instruction. */
#if defined(__AVX2__) && !defined(__clang__)
#define BY_INSTRUCTION(A, B, name) \
    INLINE B B##_of_##A(A a) { B b; __asm__(name " %1,%0" : "=v"(b) : "vm"(a)); return b; }
#if VECTOR_BYTES == 64
#define NARROWED(A, B, name) \
    INLINE B B##_of_##A(A a) { B b; __asm__(name " %1,%0" : "=v"(b) : "v"(a)); return b; }
#else
#define NARROWED(A, B, name) \
    INLINE B B##_of_##A(A a) { \
        B b; \
        typeof(b[0]) __attribute__((vector_size(sizeof a))) index = {0}; \
        UNROLLED EACH(i) index[i] = i * (sizeof a / sizeof b); \
        index = __builtin_shuffle((typeof(index))a, index); \
        memcpy(&b, &index, sizeof b); \
        return b; \
    }
#endif
#define OF_32_BITS(WIDENED, NARROWED) \
    WIDENED(u8, i32, "vpmovzxbd") WIDENED(i8, i32, "vpmovsxbd") WIDENED(u16, u32, "vpmovzxwd") \
    WIDENED(i16, i32, "vpmovsxwd") NARROWED(i32, u8, "vpmovdb") NARROWED(i32, i8, "vpmovdb")
#if WIDE == 4
#define CONVERSIONS OF_32_BITS
#else
#define CONVERSIONS(WIDENED, NARROWED) \
    OF_32_BITS(WIDENED, NARROWED) WIDENED(u8, i64, "vpmovzxbq") WIDENED(i32, i64, "vpmovsxdq") \
    WIDENED(f32, f64, "vcvtps2pd") WIDENED(i32, f64, "vcvtdq2pd") NARROWED(i64, u8, "vpmovqb") \
    NARROWED(i64, i32, "vpmovqd")
#endif
CONVERSIONS(BY_INSTRUCTION, NARROWED)
char unlisted();
#define LISTED(A, B, name) B (*)(A): B##_of_##A,
#define LOOKED_UP(x, T) _Generic((T (*)(typeof(x)))0, CONVERSIONS(LISTED, LISTED) default: unlisted)(x)
#define CONVERT(x, T) \
    __builtin_choose_expr(sizeof LOOKED_UP(x, T) > 1, LOOKED_UP(x, T), __builtin_convertvector(x, T))
#else
#define CONVERT __builtin_convertvector
#endif

#if defined(__AVX2__) && VECTOR_BYTES == 32
#define BLEND(T, I, s) \
    T r; __asm__("vblendvp" s " %3,%2,%1,%0" : "=x"(r) : "x"(b), "x"(a), "x"(m)); return r;
#else
#define BLEND(T, I, s) return (T)(((I)a & m) | ((I)b & ~m));
#endif

/* Lane i is lane index[i] of a. With b, the two count as one vector of twice the length. */
#ifdef __clang__
#define PERMUTED(a, index) ({ __auto_type r_ = a; UNROLLED EACH(l_) r_[l_] = a[index[l_]]; r_; })
#define MIXED(a, b, index) ({ \
    __auto_type r_ = a; \
    UNROLLED EACH(l_) r_[l_] = index[l_] < LANES ? a[index[l_]] : b[index[l_] - LANES]; \
    r_; })
#else
#define PERMUTED __builtin_shuffle
#define MIXED __builtin_shuffle
#endif

/* The end of a row: no memory is touched past `count` elements, and the other lanes are zero. */
#define ONE_BY_ONE(T, scalar) \
    OUTLINE T load_some_##T(const scalar *p, word count) { \
        T v = {0}; \
        if (count >= LANES) memcpy(&v, p, sizeof v); \
        else for (word i = 0; i < count; i++) v[i] = p[i]; \
        return v; \
    } \
    OUTLINE void store_some_##T(scalar *p, word count, T v) { \
        if (count >= LANES) memcpy(p, &v, sizeof v); \
        else for (word i = 0; i < count; i++) p[i] = v[i]; \
    }
/* clang has no register for a vector of less than 16 bytes. */
#define REGISTER(T) union { T v; int32_t __attribute__((vector_size(MAX(sizeof(T), 16)))) whole; }
#define MASKED(T, scalar, loading, storing, kind) \
    INLINE T load_some_##T(const scalar *p, word count) { \
        REGISTER(T) r; \
        __asm__(loading : "=v"(r.whole) : "m"(*(const T *)p), kind(FIRST(T, count))); \
        return r.v; \
    } \
    INLINE void store_some_##T(scalar *p, word count, T v) { \
        REGISTER(T) r = {v}; \
        __asm__(storing : "+m"(*(T *)p) : "v"(r.whole), kind(FIRST(T, count))); \
    }
#if defined(__AVX512BW__)
#define FIRST(T, count) \
    (count >= LANES ? ~0ull >> (64 - sizeof(T)) : (1ull << MAX(count, 0) * (sizeof(T) / LANES)) - 1)
#define SOME(T, scalar) MASKED(T, scalar, "vmovdqu8 %1,%0%{%2%}%{z%}", "vmovdqu8 %1,%0%{%2%}", "Yk")
#define SOME_SMALL SOME
#elif defined(__AVX2__) && VECTOR_BYTES == 32
static const int32_t ones_then_zeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
#define FIRST(T, count) ({ \
    T m; \
    const word ones = MIN(MAX(count, 0), LANES) * (sizeof(T) / LANES / 4); \
    memcpy(&m, ones_then_zeros + 8 - ones, sizeof m); \
    m; })
#define SOME(T, scalar) MASKED(T, scalar, "vmaskmovps %1,%2,%0", "vmaskmovps %1,%2,%0", "x")
#define SOME_SMALL ONE_BY_ONE
#else
#define SOME ONE_BY_ONE
#define SOME_SMALL ONE_BY_ONE
#endif

/* gather and scatter take strided operands. fetch is an indexed load. */
#define ELEMENT(T, scalar, I) \
    INLINE T splat_##T(scalar x) { return x - (T){0}; } \
    typedef T T##_in_memory __attribute__((aligned(1), may_alias)); \
    INLINE T load_##T(const scalar *p) { return *(const T##_in_memory *)p; } \
    INLINE void store_##T(scalar *p, T v) { *(T##_in_memory *)p = v; } \
    OUTLINE T gather_##T(const scalar *p, word step, word count) { \
        if (step == 1) return load_some_##T(p, count); \
        T v = {0}; \
        if (step == 2) { \
            const word reach = 2 * MIN(count, LANES) - 1; \
            T low = load_some_##T(p, reach), high = load_some_##T(p + LANES, reach - LANES); \
            I evens = {0}; \
            UNROLLED EACH(i) evens[i] = 2 * i; \
            return MIXED(low, high, evens); \
        } \
        if (step == -1 && count >= LANES) { \
            I backwards = {0}; \
            UNROLLED EACH(i) backwards[i] = LANES - 1 - i; \
            v = load_##T(p - (LANES - 1)); \
            return PERMUTED(v, backwards); \
        } \
        if (count >= LANES) { UNROLLED EACH(i) v[i] = p[i * step]; return v; } \
        for (word i = 0; i < count; i++) v[i] = p[i * step]; \
        return v; \
    } \
    INLINE T fetch_##T(const scalar *p, word step, word count, mask offsets) { \
        T v = {0}; \
        if (count >= LANES) { \
            if (step) UNROLLED EACH(i) v[i] = p[i * step + offsets[i]]; \
            else UNROLLED EACH(i) v[i] = p[offsets[i]]; \
            return v; \
        } \
        for (word i = 0; i < count; i++) v[i] = p[i * step + offsets[i]]; \
        return v; \
    } \
    OUTLINE void scatter_##T(scalar *p, word step, word count, T v) { \
        if (step == 1) store_some_##T(p, count, v); \
        else if (count >= LANES) { UNROLLED EACH(i) p[i * step] = v[i]; } \
        else for (word i = 0; i < count; i++) p[i * step] = v[i]; \
    }
#define NUMBER(T, scalar, I, s) \
    SOME(T, scalar) \
    ELEMENT(T, scalar, I) \
    INLINE T select_##T(mask when, T a, T b) { I m = CONVERT(when, I); BLEND(T, I, s) }

#ifdef __FMA__
#define FMA(T, s, f) __asm__("vfmadd213p" s " %2,%1,%0" : "+v"(a) : "v"(b), ANYWHERE(c)); return a;
#define ACCUMULATE(T, s, f) \
    __asm__("vfmadd231p" s " %2,%1,%0" : "+v"(c) : "v"(a), "v"(b)); return c;
#define SQRT(T, s, f) __asm__("vsqrtp" s " %0,%0" : "+v"(a)); return a;
#define PICK(T, name, test) T r; __asm__(name " %2,%1,%0" : "=v"(r) : "v"(a), "v"(b)); return r;
#else
#if defined(__VSX__)
/* Left to itself, gcc 12 may choose AltiVec's vmaddfp, which Linux sets to flush subnormals. */
#define FMA(T, s, f) \
    if (sizeof(T) < 16) { EACH(i) c[i] = __builtin_fma##f(a[i], b[i], c[i]); return c; } \
    VECTOR_OF_16 x, y, z; \
    memcpy(&x, &a, sizeof a), memcpy(&y, &b, sizeof b), memcpy(&z, &c, sizeof c); \
    __asm__("xvmadda" s "p %x0,%x1,%x2" : "+wa"(z) : "wa"(x), "wa"(y)); \
    memcpy(&c, &z, sizeof c); return c;
typedef double VECTOR_OF_16 __attribute__((vector_size(16)));
#elif defined(__aarch64__)
/* NEON. A vector of float is half a register beside one of double. */
#define FMA(T, s, f) \
    if (sizeof(T) == 8) __asm__("fmla %0.2s,%1.2s,%2.2s" : "+w"(c) : "w"(a), "w"(b)); \
    else if (sizeof a[0] == 4) __asm__("fmla %0.4s,%1.4s,%2.4s" : "+w"(c) : "w"(a), "w"(b)); \
    else __asm__("fmla %0.2d,%1.2d,%2.2d" : "+w"(c) : "w"(a), "w"(b)); \
    return c;
#elif defined(__x86_64__) && !defined(__FMA__)
#define FMA(T, s, f) return soft_fma_##T(a, b, c);
#define SOFT_FMA(T, f) \
    OUTLINE T soft_fma_##T(T a, T b, T c) { \
        EACH(i) c[i] = soft_fma##f(a[i], b[i], c[i]); \
        return c; \
    }
SOFT_FMA(f32, f)
#if WIDE == 8
SOFT_FMA(f64, )
#endif
#else
#define FMA(T, s, f) EACH(i) c[i] = __builtin_fma##f(a[i], b[i], c[i]); return c;
#endif
#define ACCUMULATE FMA
#define SQRT(T, s, f) EACH(i) a[i] = __builtin_sqrt##f(a[i]); return a;
#define PICK(T, name, test) return select_##T(CONVERT(test, mask), a, b);
#endif

#ifdef __AVX512VL__
/* The table keeps the target for either kind of NaN, and takes the operand for all else. */
#define CANONICAL_NAN(T, I, s, nan) \
    T r = (T)((I){0} + nan); \
    __asm__("vfixupimmp" s " $0,%2,%1,%0" : "+v"(r) : "v"(a), "v"((I){0} + 0x11111100)); \
    return r;
#else
#define CANONICAL_NAN(T, I, s, nan) return select_##T(CONVERT(a != a, mask), (T)((I){0} + nan), a);
#endif
#define FLOAT(T, scalar, I, s, f, nan) \
    NUMBER(T, scalar, I, s) \
    INLINE T fma_##T(T a, T b, T c) { FMA(T, s, f) } \
    INLINE T accumulate_##T(T a, T b, T c) { ACCUMULATE(T, s, f) } \
    INLINE T sqrt_##T(T a) { SQRT(T, s, f) } \
    INLINE T least_##T(T a, T b) { PICK(T, "vminp" s, a < b) } \
    INLINE T most_##T(T a, T b) { PICK(T, "vmaxp" s, a > b) } \
    INLINE T canonical_##T(T a) { CANONICAL_NAN(T, I, s, nan) }

#define SMALL(T, scalar) SOME_SMALL(T, scalar) ELEMENT(T, scalar, T)
SMALL(u8, uint8_t)
SMALL(i8, int8_t)
SMALL(u16, uint16_t)
SMALL(i16, int16_t)
NUMBER(u32, uint32_t, i32, "s")
NUMBER(i32, int32_t, i32, "s")
FLOAT(f32, float, i32, "s", f, 0x7fc00000)
#if WIDE == 8
NUMBER(u64, uint64_t, i64, "d")
NUMBER(i64, int64_t, i64, "d")
INLINE i64 counting(word start, word step) {
    u64 lanes;
    UNROLLED EACH(i) lanes[i] = i;
    return (i64)(lanes * (uint64_t)step + (uint64_t)start);
}
FLOAT(f64, double, i64, "d", , 0x7ff8000000000000)
#endif

INLINE mask select_mask(mask when, mask a, mask b) { return (a & when) | (b & ~when); }
INLINE mask from_bytes(u8 v) { return (mask)(CONVERT(v, mask) != 0); }
INLINE u8 to_bytes(mask m) { return CONVERT(m & 1, u8); }

INLINE int any(mask m) {
#if VECTOR_BYTES == 64
    unsigned set;
    __asm__("vptestmd %1,%1,%%k1; kmovw %%k1,%0" : "=r"(set) : "v"(m) : "k1");
#elif defined(__AVX2__) && VECTOR_BYTES == 32
    unsigned set;
    __asm__("vmovmskps %1,%0" : "=r"(set) : "x"(m));
#else
    int set = 0;
    UNROLLED EACH(i) set |= m[i];
#endif
    return set != 0;
}

INLINE void report(int64_t *p, word count, i64 v) {
#if WIDE == 8
    if (!any((mask)(v != 0))) return;
#endif
    for (word i = 0; i < MIN(count, LANES); i++)
        if (v[i]) *p = v[i];
}

/* For the kernels that are written once for both float types, or for int64 too. */
#ifdef OF_INTEGERS
typedef int64_t real;
typedef i64 reals;
#define OF_REALS(name) name##_i64
#define canonical_i64(x) (x)
#elif WIDE == 4
typedef float real;
typedef f32 reals;
#define OF_REALS(name) name##_f32
#else
typedef double real;
typedef f64 reals;
#define OF_REALS(name) name##_f64
#endif
#define load OF_REALS(load)
#define store OF_REALS(store)
#define splat OF_REALS(splat)
#define load_some OF_REALS(load_some)
#define store_some OF_REALS(store_some)
#define gather OF_REALS(gather)
#define scatter OF_REALS(scatter)
#define choose OF_REALS(select)
#define canonical OF_REALS(canonical)
#define accumulate OF_REALS(accumulate)
