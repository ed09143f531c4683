# @package _global_
# For `mlpx check`: a linear 3-5-2 nn.Module and plain NumPy give the same output from the same weights.
defaults:
  - override /backend: module

model:
  hidden: [5]
  activation: identity
  bias: false
  init: torch

probe: [1, 0, 0]
