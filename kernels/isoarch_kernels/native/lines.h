  /* The body of a sequential routine on one line, for C and for CUDA. The operands are a, b and
   * c, each with its step. a has `count` elements, and the last operand has `size`. */
#if ROUTINE_SCAN
  /* b gets the running totals of a. With a step of 0, it is left with the last. */
  element total = a[0];
  for (int64_t i = 0; i < count; i++) {
    if (i) total = COMBINE(total, a[i * a_step]);
    b[i * b_step] = CANONICAL(total);
  }
#elif ROUTINE_SCATTER
  /* Each of b goes to the place in c that a gives, in order. */
  for (int64_t i = 0; i < count; i++) {
    const int64_t given = a[i * a_step];
    element *place = c + (given < 0 ? 0 : given < size ? given : size - 1) * c_step;
    *place = CANONICAL(COMBINE(*place, b[i * b_step]));
  }
#elif ROUTINE_SORT
  /* b gets the positions of a in order: a stable merge sort, to and fro between b and c. They lie
   * alike, and the passes are counted first so that the last one writes b. */
  int64_t *from = b, *to = c, *other;
  for (int64_t run = 1; run < count; run *= 2) other = from, from = to, to = other;
  for (int64_t i = 0; i < count; i++) from[i * b_step] = i;
  for (int64_t run = 1; run < count; run *= 2) {
    for (int64_t start = 0; start < count; start += 2 * run) {
      const int64_t middle = start + run < count ? start + run : count;
      const int64_t end = middle + run < count ? middle + run : count;
      int64_t left = start, right = middle;
      for (int64_t i = start; i < end; i++) {
        const int takes_right =
            left == middle ||
            (right < end && a[from[right * b_step] * a_step] < a[from[left * b_step] * a_step]);
        to[i * b_step] = from[(takes_right ? right++ : left++) * b_step];
      }
    }
    other = from, from = to, to = other;
  }
#endif
