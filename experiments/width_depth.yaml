# @package _global_
# Do two spirals need width or depth? One, two and four hidden layers, each at three widths.
defaults:
  - override /data: spirals
  - override /optim: adam

model:
  activation: relu
  init: he

optim:
  schedule: cosine

train:
  epochs: 100
  batch_size: 32

grid:
  model.hidden:
    - [4]
    - [16]
    - [64]
    - [4, 4]
    - [16, 16]
    - [64, 64]
    - [4, 4, 4, 4]
    - [16, 16, 16, 16]
    - [64, 64, 64, 64]
  seed: range(10)
