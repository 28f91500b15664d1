  /* The body of a product with one row and less than a block of terms, as in a depthwise
   * convolution. A thread makes one element. */
  const place first = (place)blockIdx.x * THREADS + (place)threadIdx.x;
  for (place item = first; item < BATCHES * M * N; item += (place)gridDim.x * THREADS) {
    const place z = item / N / M, row = item / N % M, column = item % N;
    real total = 0;
    for (place k = 0; k < K; k++) total = OF_REAL(fma)(A(z, row, k), B(z, k, column), total);
    C(z, row, column) = OF_REAL(canonical)(total);
    EPILOGUE(z, row, column)
  }
