# @package _global_
# The strong recipe for a table: several kinds of network, each on five validation folds, averaged
# as validation selects. Add data.path and data.target.
defaults:
  - override /data: table

data:
  val_folds: 5

average: greedy

cases:
  robust:
    data.encoding: robust
  quantile:
    data.encoding: quantile
    model.activation: gelu
  piecewise:
    data.encoding: piecewise
