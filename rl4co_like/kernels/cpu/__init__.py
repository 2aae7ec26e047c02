"""The numba back end: float32 on any processor that LLVM knows."""
