"""CPU kernels that do several of torch's operations in one pass."""
