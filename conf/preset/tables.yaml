# @package _global_
# Training defaults for data=table and the bundled real data.
defaults:
  - _self_
  - /optim: adamw

model:
  hidden: [256, 256]
  activation: relu
  init: torch
  dropout: 0.1

optim:
  schedule: cosine

train:
  epochs: 100
  batch_size: 64
  label_smoothing: 0.1
  patience: 30  # Stop after this many epochs without a better validation loss.

vars:
  rates: {sgd: 0.05, adam: 0.002, adamw: 0.002}  # The default optim.lr of each optimiser.
