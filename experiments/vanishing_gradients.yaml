# @package _global_
# A sigmoid's slope is at most 1/4, so gradients shrink at each layer on their way back.
# layers.csv and the report show each layer's gradient norm.
defaults:
  - override /data: moons

model:
  hidden: [16, 16, 16, 16, 16, 16, 16, 16, 16, 16]

optim:
  lr: 0.03

train:
  epochs: 30
  diagnostics: true

grid:
  seed: range(5)

cases:
  sigmoid: {model.activation: sigmoid, model.init: xavier}
  tanh: {model.activation: tanh, model.init: xavier}
  relu: {model.activation: relu, model.init: he}
