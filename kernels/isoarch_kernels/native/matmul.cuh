  /* The body of a matrix product. A block of 16 x 16 threads makes one TILE x TILE of the result.
   * Each total stays in one thread's register and takes one fma for each k, in order. While one
   * slab of DEPTH values of k is used from shared memory, the next is on its way in. */
  enum { EACH = TILE / 16, LOADS = TILE * DEPTH / THREADS };
  const place DOWN = (M + TILE - 1) / TILE, ACROSS = (N + TILE - 1) / TILE;
  __shared__ __align__(16) real slab_a[2][DEPTH][TILE + 4];
  __shared__ __align__(16) real slab_b[2][DEPTH][TILE + 4];
  const int thread = threadIdx.x, y = thread / 16 * 4, x = thread % 16 * 4;
  /* A thread's rows, and its columns, come in runs of four, which load as one vector. */
#define OWN(first, i) ((first) + (i) / 4 * 64 + (i) % 4)
  /* Which element of a slab a thread fetches: neighbours in memory go to neighbouring threads. */
#define DEEP(along_k, n) ((along_k) ? thread % DEPTH : (thread + (n) * THREADS) / TILE)
#define WIDE(along_k, n) ((along_k) ? (thread + (n) * THREADS) / DEPTH : thread % TILE)
#define WRITE(adds) \
  UNROLL for (int i = 0; i < EACH; i++) { \
    UNROLL for (int j = 0; j < EACH; j++) { \
      const place row = top + OWN(y, i), column = left + OWN(x, j); \
      if (row < M && column < N) \
        C(z, row, column) = OF_REAL(canonical)( \
            (adds) ? OF_REAL(add)(C(z, row, column), totals[i][j]) : totals[i][j]); \
      totals[i][j] = 0; \
    } \
  }
  for (place tile = blockIdx.x; tile < BATCHES * DOWN * ACROSS; tile += gridDim.x) {
    const place z = tile / ACROSS / DOWN, top = tile / ACROSS % DOWN * TILE;
    const place left = tile % ACROSS * TILE;
    real totals[EACH][EACH], next_a[LOADS], next_b[LOADS];
    UNROLL for (int i = 0; i < EACH; i++) {
      UNROLL for (int j = 0; j < EACH; j++) totals[i][j] = 0;
    }
    int side = 0;
    for (place start = 0; start < K + DEPTH; start += DEPTH, side ^= 1) {
      if (start < K) {
        UNROLL for (int n = 0; n < LOADS; n++) {
          const place i = top + WIDE(A_ALONG_K, n), ka = start + DEEP(A_ALONG_K, n);
          const place j = left + WIDE(B_ALONG_K, n), kb = start + DEEP(B_ALONG_K, n);
          /* Past the edge the product is -0, the one addend that changes no total, not even -0. */
          next_a[n] = i < M && ka < K ? A(z, i, ka) : (real)-0.0;
          next_b[n] = j < N && kb < K ? B(z, kb, j) : (real)0.0;
        }
      }
      if (start > 0) {
        UNROLL for (int k = 0; k < DEPTH; k++) {
          real a[EACH], b[EACH];
          UNROLL for (int i = 0; i < EACH; i++) {
            a[i] = slab_a[side ^ 1][k][OWN(y, i)];
            b[i] = slab_b[side ^ 1][k][OWN(x, i)];
          }
          UNROLL for (int i = 0; i < EACH; i++) {
            UNROLL for (int j = 0; j < EACH; j++)
              totals[i][j] = OF_REAL(fma)(a[i], b[j], totals[i][j]);
          }
        }
      }
#if BLOCK
      /* At the end of a block of k, the totals are added to the result, and start again. */
      if (start > 0 && start < K && start % BLOCK == 0) WRITE(start > BLOCK)
#endif
      if (start < K) {
        UNROLL for (int n = 0; n < LOADS; n++) {
          slab_a[side][DEEP(A_ALONG_K, n)][WIDE(A_ALONG_K, n)] = next_a[n];
          slab_b[side][DEEP(B_ALONG_K, n)][WIDE(B_ALONG_K, n)] = next_b[n];
        }
      }
      __syncthreads();
    }
    WRITE(BLOCK && K > BLOCK)
    /* It reads back what this thread stored, so that its code is not repeated for each total. */
    _Pragma("unroll 1") for (int own = 0; HAS_EPILOGUE && own < EACH * EACH; own++) {
      const place row = top + OWN(y, own / EACH), column = left + OWN(x, own % EACH);
      if (row < M && column < N) { EPILOGUE(z, row, column) }
    }
  }
#undef WRITE
#undef OWN
#undef DEEP
#undef WIDE
