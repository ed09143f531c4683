# Independent draws.
name: random
trials: 64  # Configurations to try.
batch: 16  # Configurations that train together.
seed: 0  # Fixes the draws.
