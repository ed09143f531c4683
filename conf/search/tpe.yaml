# Draws that learn from the batches before them.
defaults:
  - random
  - _self_

name: tpe
