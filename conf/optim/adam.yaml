name: adam
lr: ${vars.rates.adam}  # From the preset.
