"""The decoder's Triton kernels. Only `decoder`, `tiles` and the kernel modules import Triton."""
