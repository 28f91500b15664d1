  /* One pass of a stable merge sort, with a thread for each element. Each sorted run of RUN
   * positions joins its neighbour, and only the first `size` of a run matter. An element's new
   * place is its own in its run, plus the number of the neighbour's that come before it. */
  const int64_t *from = IS_TO_RESULT ? y : z;
  int64_t *to = IS_TO_RESULT ? z : y;
  const int64_t own = i & (RUN - 1), neighbour = (i - own) ^ RUN;
  if (own < size) {
    const int64_t position = RUN == 1 ? i : from[i], key = a[position * a_step];
    int64_t low = 0, high = RUN < size ? RUN : size;
    if (high > count - neighbour) high = count - neighbour;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      const int64_t other = a[(RUN == 1 ? neighbour : from[neighbour + middle]) * a_step];
      if (other < key || (other == key && neighbour < i)) low = middle + 1;
      else high = middle;
    }
    to[(neighbour & ~RUN) + own + low] = position;
  }
