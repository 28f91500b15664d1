"""Holding each operator to the bits that it has always had, whatever PyTorch's release."""
