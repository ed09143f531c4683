# @package _global_
# The tutorial that mlpx grew from, exactly as published. Its update uses the sigmoid's slope on
# ReLU units, so the weights overflow.
defaults:
  - override /data: linear
  - override /optim: sgd

data:
  n_train: 1000
  n_test: 100

model:
  hidden: [4, 5, 4]
  activation: relu
  output_activation: relu
  bias: false
  init: normal

optim:
  lr: 0.001

train:
  rule: tutorial
  loss: mse
  epochs: 15
  batch_size: 1

hint: >-
  The tutorial's update uses the sigmoid's slope, which makes ReLU weights overflow.
  Run `mlpx experiment=learning_rules` to see it beside two repairs.
