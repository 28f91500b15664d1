  /* The body of a reduction. A thread is one lane of one result, and neighbouring threads read
   * neighbouring elements, whichever way the operand lies. */
  enum { RESULTS = THREADS / SUM_LANES };
  __shared__ real lanes[RESULTS][SUM_LANES + 1];
  const int thread = threadIdx.x;
  const int lane = ALONG_TERMS ? thread % SUM_LANES : thread / RESULTS;
  const int slot = ALONG_TERMS ? thread / SUM_LANES : thread % RESULTS;
  const place results = (place)ROWS * BLOCKS, stride = (place)gridDim.x * RESULTS;
  for (place first = (place)blockIdx.x * RESULTS; first < results; first += stride) {
    const place row = (first + slot) % ROWS, block = (first + slot) / ROWS;
    const place end = (block + 1) * SUM_BLOCK < TERMS ? (block + 1) * SUM_BLOCK : TERMS;
    real total = IS_MAX ? OF_REAL(least) : 0;
    for (place i = block * SUM_BLOCK + lane; i < end; i += SUM_LANES) {
      real term;
      FIND_TERM(row, i)
      total = IS_MAX ? OF_REAL(max)(total, term) : OF_REAL(add)(total, term);
    }
    lanes[slot][lane] = total;
    UNROLL for (int half = SUM_LANES / 2; half > 0; half /= 2) {
      __syncthreads();
      if (lane < half) {
        const real other = lanes[slot][lane + half];
        total = IS_MAX ? OF_REAL(max)(total, other) : OF_REAL(add)(total, other);
        lanes[slot][lane] = total;
      }
    }
    if (lane == 0 && block < BLOCKS) TARGET(row, block) = OF_REAL(canonical)(total);
    __syncthreads();
  }
