name: sgd
lr: ${vars.rates.sgd}  # From the preset.
