/* silu_backward as anyone would write it: the C library's exp, and no say in contraction. */
#include <math.h>

void silu_backward(int count, const float *grad, const float *x, float *out) {
  for (int i = 0; i < count; i++) {
    float s = 1.0f / (1.0f + expf(-x[i]));
    out[i] = grad[i] * s * (1.0f + x[i] * (1.0f - s));
  }
}
