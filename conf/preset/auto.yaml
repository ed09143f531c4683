# @package _global_
# Stands in until the data is known. mlpx then composes again on the preset that suits it.
defaults:
  - small
