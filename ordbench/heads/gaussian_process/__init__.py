"""The parts that the two Gaussian process heads, `gp` and `gp_multiclass`, are built from."""
