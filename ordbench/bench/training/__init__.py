"""Trains one trial: the loop, its optimiser, checkpoints and CUDA graphs, scoring and saving."""
