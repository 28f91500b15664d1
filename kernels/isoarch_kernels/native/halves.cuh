/* The right operand of a product may be of half precision. */
DEVICE float widened_bfloat16(uint32_t bits) { return as_float(bits << 16); }

DEVICE float widened_float16(uint32_t bits) {
  const uint32_t moved = (bits & 0x7fff) << 13;
  const float magnitude = moved < 0x0f800000 ? mul_float(as_float(moved), as_float(0x77800000u))
                                             : as_float(moved | 0x7f800000);
  return bits >> 15 ? -magnitude : magnitude;
}
