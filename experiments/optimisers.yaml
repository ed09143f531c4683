# @package _global_
# Which optimiser is best on the digits, once each has its own best rate?
# `mlpx report STUDY --by case` compares them.
defaults:
  - override /data: digits

model:
  hidden: [64]

train:
  epochs: 30

grid:
  seed: range(5)

cases:
  sgd:
    optim: sgd
    optim.lr: [0.1, 0.3, 1, 3, 10]
  momentum:
    optim: sgd
    optim.momentum: 0.9
    optim.lr: [0.03, 0.1, 0.3, 1, 3]
  adam:
    optim: adam
    optim.lr: [0.001, 0.003, 0.01, 0.03, 0.1]
  adamw:
    optim: adamw
    optim.lr: [0.001, 0.003, 0.01, 0.03, 0.1]
