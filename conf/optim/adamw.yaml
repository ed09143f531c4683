name: adamw
lr: ${vars.rates.adamw}  # From the preset.
weight_decay: 0.01  # As in torch.optim.AdamW.
