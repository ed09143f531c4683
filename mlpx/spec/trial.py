"""A configuration, and a trial: one configuration with one seed on one split."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mlpx.spec.data import DataSpec


@dataclass(frozen=True)
class ModelSpec:
    """The network. With a `factory` the other keys are None, except `hidden`, which the factory is given."""

    hidden: tuple[int, ...]
    activation: str | None
    output_activation: str | None
    bias: bool | None
    dropout: float | None
    init: str | None
    init_scale: float | None
    factory: str | None = None


@dataclass(frozen=True)
class OptimSpec:
    """The optimiser. `momentum` belongs to SGD, `beta2` to Adam and AdamW."""

    name: str
    lr: float
    weight_decay: float
    schedule: str
    momentum: float | None = None
    beta2: float | None = None


@dataclass(frozen=True)
class TrainSpec:
    """The training loop. Exactly one of `epochs` and `steps` is set; the task settles an unset `loss`."""

    epochs: int | None
    steps: int | None
    batch_size: int
    dtype: str
    loss: str | None
    label_smoothing: float | None
    class_weight: str | None
    patience: int | None
    diagnostics: bool
    rule: str


@dataclass(frozen=True)
class BackendSpec:
    """Where gradients come from. Only `manual` has an `engine`."""

    name: str
    engine: str | None = None


@dataclass(frozen=True)
class Config:
    """Everything that shapes a trial but its seed and split. `case` is a label that an experiment gave it."""

    data: DataSpec
    model: ModelSpec
    optim: OptimSpec
    train: TrainSpec
    backend: BackendSpec
    device: str
    case: str | None = field(default=None, compare=False)


class Trial(NamedTuple):
    """One network trained with one seed on one split."""

    config: Config
    seed: int
    fold: int = 0
    repeat: int = 0
