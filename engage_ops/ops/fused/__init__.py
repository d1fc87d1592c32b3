"""Triton kernels that finish their work on each block of a product while it is still in registers.

Only a call with CUDA tensors imports this. Sizes are passed in blocks and never specialised, so that a
kernel compiles once for each width.
"""
