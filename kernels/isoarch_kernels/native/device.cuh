/* The primitives of scalar programs in CUDA. An intrinsic with a rounding mode is never
 * contracted, approximated or reordered. The simulator defines the same names for the host. */
#ifdef __CUDACC__
typedef int int32_t;
typedef unsigned int uint32_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef signed char int8_t;
typedef unsigned char uint8_t;
#define int64_t long long
#define uint64_t unsigned long long
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 2)
#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#endif

#define add_float __fadd_rn
#define sub_float __fsub_rn
#define mul_float __fmul_rn
#define div_float __fdiv_rn
#define fma_float __fmaf_rn
#define sqrt_float __fsqrt_rn
#define as_float __uint_as_float
#define as_uint32_t __float_as_uint

#define add_double __dadd_rn
#define sub_double __dsub_rn
#define mul_double __dmul_rn
#define div_double __ddiv_rn
#define fma_double __fma_rn
#define sqrt_double __dsqrt_rn
#define as_double(x) __longlong_as_double((int64_t)(x))
#define as_uint64_t(x) (uint64_t)__double_as_longlong(x)

#define add_int64_t(a, b) (int64_t)((uint64_t)(a) + (uint64_t)(b))
#define mul_int64_t(a, b) (int64_t)((uint64_t)(a) * (uint64_t)(b))
#define max_int64_t(a, b) ((a) > (b) ? (a) : (b))
#define min_int64_t(a, b) ((a) < (b) ? (a) : (b))
#define canonical_int64_t(x) (x)

#define least_float as_float(0xff800000u)
#define least_double least_float
#define least_int64_t (-0x7fffffffffffffffll - 1)

/* In integers, since a compiler may take one NaN for another. */
DEVICE float canonical_float(float x) {
    uint32_t bits = as_uint32_t(x);
    return as_float((bits & 0x7fffffffu) > 0x7f800000u ? 0x7fc00000u : bits);
}
DEVICE double canonical_double(double x) {
    uint64_t bits = as_uint64_t(x);
    int is_nan = (bits & 0x7fffffffffffffffu) > 0x7ff0000000000000u;
    return as_double(is_nan ? 0x7ff8000000000000u : bits);
}

/* Equal operands differ at most in the sign of zero. */
DEVICE float max_float(float a, float b) {
    return a == b ? as_float(as_uint32_t(a) & as_uint32_t(b)) : a > b || a != a ? a : b;
}
DEVICE double max_double(double a, double b) {
    return a == b ? as_double(as_uint64_t(a) & as_uint64_t(b)) : a > b || a != a ? a : b;
}
#define min_float(a, b) -max_float(-(a), -(b))
#define min_double(a, b) -max_double(-(a), -(b))
