  /* The body of a product with a few rows. A block makes STRIP elements of one row, so that even
   * one row fills a GPU. All its threads fetch SLABS slabs of DEPTH terms. In a blocked product
   * each slab of each column then has a thread, and the slabs' totals are added in order. */
  enum { TERMS = SLABS * DEPTH };
  __shared__ real of_a[TERMS], of_b[SLABS][STRIP][DEPTH + 1], totals[SLABS][STRIP];
  const int thread = threadIdx.x, x = thread % STRIP, slab = thread / STRIP;
  const place ACROSS = (N + STRIP - 1) / STRIP;
  for (place item = blockIdx.x; item < BATCHES * M * ACROSS; item += gridDim.x) {
    const place z = item / M / ACROSS, left = item / M % ACROSS * STRIP, row = item % M;
    real total = 0;
    for (place start = 0; start < K; start += TERMS) {
      const int count = K - start < TERMS ? (int)(K - start) : TERMS;
      for (int k = thread; k < count; k += THREADS) of_a[k] = A(z, row, start + k);
      UNROLL for (int n = 0; n < STRIP * TERMS / THREADS; n++) {
        const int place_in_all = thread + n * THREADS;
        const int k = B_ALONG_K ? place_in_all % TERMS : place_in_all / STRIP;
        const int j = B_ALONG_K ? place_in_all / TERMS : place_in_all % STRIP;
        if (k < count) of_b[k / DEPTH][j][k % DEPTH] = left + j < N ? B(z, start + k, left + j) : 0;
      }
      __syncthreads();
#if BLOCK
      if (slab * DEPTH < count) {
        real own = 0;
        for (int k = 0; k < DEPTH && slab * DEPTH + k < count; k++)
          own = OF_REAL(fma)(of_a[slab * DEPTH + k], of_b[slab][x][k], own);
        totals[slab][x] = own;
      }
      __syncthreads();
      for (int s = 0; slab == 0 && s * DEPTH < count; s++)
        total = start + s ? OF_REAL(add)(total, totals[s][x]) : totals[s][x];
#else
      for (int k = 0; slab == 0 && k < count; k++)
        total = OF_REAL(fma)(of_a[k], of_b[k / DEPTH][x][k % DEPTH], total);
      __syncthreads();
#endif
    }
    if (slab == 0 && left + x < N) {
      C(z, row, left + x) = OF_REAL(canonical)(total);
      EPILOGUE(z, row, left + x)
    }
  }
