# @package _global_
# The strong recipe for a table: five kinds of network, each on ten validation folds, averaged as
# validation selects. Add data.path and data.target.
defaults:
  - override /data: table

data:
  val_folds: 10
  test_fraction: 0.1

model:
  dropout: 0.0

optim:
  beta2: 0.95
  weight_decay: 0.1

train:
  patience: 1000  # Let the rate fall all the way, then keep the best epoch.

average: greedy

cases:
  # Two see numbers as they are, and train longer the more rows there are.
  smooth:
    train.epochs: 200
  deep:
    model.hidden: [192, 192, 192]
    train.epochs: 80
  # Three see numbers cut into bins, which suits steps and thresholds.
  coarse:
    data.encoding: piecewise
    data.bins: 4
    model.hidden: [64, 64]
    train.steps: 5000
  fine:
    data.encoding: piecewise
    data.bins: 32
    model.hidden: [64, 64]
    optim.lr: 0.005
    optim.weight_decay: 0.3
    train.steps: 3000
  noisy:
    data.encoding: piecewise
    data.bins: 24
    model.hidden: [64, 64]
    model.dropout: 0.05
    train.steps: 5000
