"""The numpy-style front end: jit, grad, Tensor and the functions."""
