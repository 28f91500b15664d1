/* The reference's fma and matrix product, as plain loops. It shares nothing with the kernels. */
#define ORACLE(real, fma) \
    void fma_##real(long count, const real *a, const real *b, const real *c, real *out) { \
        for (long i = 0; i < count; i++) out[i] = fma(a[i], b[i], c[i]); \
    } \
    /* `total` starts as zeros. */ \
    void matmul_##real(long m, long depth, long n, const real *a, const real *b, real *total) { \
        for (long i = 0; i < m; i++) \
            for (long k = 0; k < depth; k++) \
                for (long j = 0; j < n; j++) \
                    total[i * n + j] = fma(a[i * depth + k], b[k * n + j], total[i * n + j]); \
    }

ORACLE(float, __builtin_fmaf)
ORACLE(double, __builtin_fma)
