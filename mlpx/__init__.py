"""Fast, reproducible experiments with multilayer perceptrons."""
