tac sigmoid_backward(grad, out)
  t1 = sub 1 out       ; autodiff.c:41
  t2 = mul t1 out      ; autodiff.c:41
  dx = mul t2 grad     ; autodiff.c:41
ret dx
