  /* The body of a sequential routine, for C and for CUDA. The operands are a, b and c, each with
   * its step. a has `count` elements, and the last operand has `size`. EACH_LINE visits the lines
   * that are taken together, and AT(a, i) is element i in the one that it is at. IS_DENSE
   * says that the lines are neighbours in memory, and in a scatter share their positions. */
#if ROUTINE_SCAN
  /* b gets the running totals of a. */
  EACH_LINE AT(b, 0) = CANONICAL(AT(a, 0));
  element total = *a;
  for (int64_t i = 1; i < count; i++) {
    if (IS_ALONE) total = COMBINE(total, a[i * a_step]);
    EACH_LINE AT(b, i) = CANONICAL(IS_ALONE ? total : COMBINE(AT(b, i - 1), AT(a, i)));
  }
#elif ROUTINE_SCATTER
  /* Each of b goes to the place in c that a gives, in order. */
#define CLAMPED(given) ((given) < 0 ? 0 : (given) < size ? (given) : size - 1)
  for (int64_t i = 0; i < count; i++) {
    const int64_t shared = CLAMPED(a[i * a_step]);
    EACH_LINE {
      element *place = &AT(c, IS_ALONE || IS_DENSE ? shared : CLAMPED(AT(a, i)));
      *place = CANONICAL(COMBINE(*place, AT(b, i)));
    }
  }
#endif
