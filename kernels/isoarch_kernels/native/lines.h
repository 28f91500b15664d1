  /* The body of a sequential routine, for C and for CUDA. The operands that it reads are a, b, c
   * and d, and those that it writes are y and z. a has `count` elements, and the last has `size`.
   * EACH_LINE visits the lines that are taken together, which are at most TOGETHER. */
#define AT(x, i) x[(i) * x##_step + w * x##_across]
#if ROUTINE_SCAN
  /* y gets the running totals of a, or with a step of 0 only the last. */
  total totals[TOGETHER];
  EACH_LINE AT(y, 0) = CANONICAL(totals[w] = AT(a, 0));
  for (int64_t i = 1; i < count; i++) {
    EACH_LINE {
      totals[w] = COMBINE(totals[w], AT(a, i));
      if (y_step) AT(y, i) = CANONICAL(totals[w]);
    }
  }
  if (!y_step) { EACH_LINE AT(y, 0) = CANONICAL(totals[w]); }
#elif ROUTINE_RECORDS
  /* y gets the running extreme of a, and z its position. A NaN wins, as does the later of equals. */
  total records[TOGETHER];
  int64_t places[TOGETHER];
  EACH_LINE records[w] = AT(a, 0);
  for (int64_t i = 0; i < count; i++) {
    EACH_LINE {
      const total x = AT(a, i);
      if (__builtin_expect(!(IS_MAX ? x < records[w] : x > records[w]), 0))
        if (x != x || records[w] == records[w]) records[w] = CANONICAL(x), places[w] = i;
      AT(y, i) = records[w], AT(z, i) = places[w];
    }
  }
#elif ROUTINE_SCATTER
  /* Each of b goes to the place in y that a gives, in order. Nothing does if there is a c, and it
   * is not zero. */
#define CLAMPED(given) \
  (__builtin_expect((uint64_t)(given) < (uint64_t)size, 1) ? (given) : (given) < 0 ? 0 : size - 1)
  for (int64_t i = IS_STOPPED ? count : 0; i < count; i++) {
    const int64_t shared = CLAMPED(a[i * a_step]);
    EACH_LINE {
      total *place = &AT(y, a_across ? CLAMPED(AT(a, i)) : shared);
      const total made = COMBINE(*place, WIDENED(AT(b, i)));
      /* Outside a vector, a rare branch is the cheapest way. Narrow floats are held as integers. */
      const int is_branchy = TOGETHER <= 4 && sizeof(total) >= 4;
      *place = is_branchy && __builtin_expect(made == made, 1) ? made : CANONICAL(made);
    }
  }
#elif ROUTINE_TRANSFER
  /* The element of b that c gives, times d, is added to the place in y that a gives, in order.
   * All the lines share a, c and d, and the places are in range. */
  for (int64_t i = 0; i < count; i++) {
    const int64_t to = a[i * a_step], from = c[i * c_step];
    const total factor = d[i * d_step];
    EACH_LINE AT(y, to) = CANONICAL(COMBINE(AT(y, to), WIDENED(AT(b, from)) * factor));
  }
#elif ROUTINE_SORTED_SCATTER
  /* A scatter whose places are in order and in range, with a thread for each `i`. The last of a
   * run sets its place, or else the first combines the whole run. */
  const int64_t w = 0, to = AT(a, i), neighbour = IS_SET ? i + 1 : i - 1;
  if (!IS_STOPPED && (neighbour < 0 || neighbour == count || AT(a, neighbour) != to)) {
    total so_far = AT(y, to);
    for (int64_t j = i; j < count && AT(a, j) == to; j++) so_far = COMBINE(so_far, AT(b, j));
    AT(y, to) = CANONICAL(so_far);
  }
#endif
