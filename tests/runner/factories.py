"""Networks that a user might write."""

from torch import nn


class Fragile(nn.Linear):
    broken = False

    def forward(self, x):
        if Fragile.broken and len(x) == 8:  # A training batch, not the probe that comes before training.
            raise RuntimeError("out of \x1b[31m memory")
        return super().forward(x)


def fragile(inputs, outputs):
    return Fragile(inputs, outputs)
