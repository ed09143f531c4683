# @package _global_
# Why does the tutorial's network fail? Its published settings, beside two repairs.
defaults:
  - tutorial
  - _self_

hint: null

grid:
  seed: range(20)

cases:
  published: {}
  sigmoid:  # The activation whose slope the update assumes.
    model.activation: sigmoid
    model.output_activation: sigmoid
    optim.lr: 0.1
  backprop:  # The same sigmoid network, with the true gradient.
    model.activation: sigmoid
    model.output_activation: sigmoid
    optim.lr: 0.1
    train.rule: backprop
