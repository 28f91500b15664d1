tac sigmoid_backward(grad, out)
  t1 = mul grad out    ; autodiff.c:41
  t2 = sub 1 out       ; autodiff.c:41
  dx = mul t1 t2       ; autodiff.c:41
ret dx
