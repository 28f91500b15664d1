/* CUDA's exactly rounded intrinsics, for the host. */
#include <stdint.h>
#include <string.h>

#define DEVICE static inline
#define __fadd_rn(a, b) ((a) + (b))
#define __fsub_rn(a, b) ((a) - (b))
#define __fmul_rn(a, b) ((a) * (b))
#define __fdiv_rn(a, b) ((a) / (b))
#define __fmaf_rn __builtin_fmaf
#define __fsqrt_rn __builtin_sqrtf
#define __dadd_rn __fadd_rn
#define __dsub_rn __fsub_rn
#define __dmul_rn __fmul_rn
#define __ddiv_rn __fdiv_rn
#define __fma_rn __builtin_fma
#define __dsqrt_rn __builtin_sqrt
#define BITCAST(name, to, from) DEVICE to name(from x) { to y; memcpy(&y, &x, sizeof y); return y; }
BITCAST(__uint_as_float, float, uint32_t)
BITCAST(__float_as_uint, uint32_t, float)
BITCAST(__longlong_as_double, double, int64_t)
BITCAST(__double_as_longlong, int64_t, double)
