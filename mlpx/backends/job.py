"""A group's settings as the numbers that engines need, and the interface that every engine offers."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from mlpx.backends.results import Arrays
from mlpx.data.dataset import Dataset, Shape
from mlpx.formulas import streams
from mlpx.formulas.initialisers import INITIALISERS
from mlpx.formulas.optimisers import Update, bias_corrections, choose_update
from mlpx.formulas.primitives import Array
from mlpx.formulas.schedules import SCHEDULES
from mlpx.spec.trial import Config, Trial


class Design(NamedTuple):
    """What the trials of a group have in common. They may differ in everything else."""

    backend: str
    engine: str | None
    device: str
    dtype: str
    widths: tuple[int, ...]
    activations: tuple[str, ...]
    bias: bool
    init: str | None
    factory: str | None
    dropout: bool
    update: Update
    beta2: float
    schedule: str
    epochs: int
    batch_size: int
    rows: int
    cross_entropy: bool
    balanced: bool
    tutorial: bool
    early_stopping: bool
    diagnostics: bool

    @classmethod
    def of(cls, config: Config, shape: Shape) -> "Design":
        model, optim, train = config.model, config.optim, config.train
        batch_size = min(train.batch_size, shape.train) or 1
        batches = -(-shape.train // batch_size) or 1
        return cls(
            backend=config.backend.name,
            engine=config.backend.engine,
            device=config.device,
            dtype=train.dtype,
            widths=(shape.inputs, *model.hidden, shape.outputs),
            activations=layer_activations(config),
            bias=bool(model.bias),
            init=model.init,
            factory=model.factory,
            dropout=bool(model.dropout),
            update=choose_update(optim.name, optim.momentum),
            beta2=optim.beta2 or 0.0,
            schedule=optim.schedule,
            epochs=train.epochs or -(-(train.steps or 0) // batches),
            batch_size=batch_size,
            rows=shape.train,
            cross_entropy=train.loss == "cross_entropy",
            balanced=train.class_weight == "balanced",
            tutorial=train.rule == "tutorial",
            early_stopping=train.patience is not None,
            diagnostics=bool(train.diagnostics),
        )

    @property
    def batches(self) -> int:
        """Updates in an epoch."""
        return -(-self.rows // self.batch_size)

    @property
    def parameters(self) -> int:
        return sum((inputs + self.bias) * outputs for inputs, outputs in pairwise(self.widths))

    def steps(self, first: int, last: int) -> np.ndarray:
        """For each update of epochs first to last − 1: the factor on the rate, and Adam's two corrections."""
        done = np.arange(first * self.batches, last * self.batches, dtype=np.float64)
        factor = SCHEDULES[self.schedule](done / (self.epochs * self.batches))
        return np.stack([factor, *bias_corrections(done + 1, self.beta2)], axis=1)


def layer_activations(config: Config) -> tuple[str, ...]:
    """The activation after each layer, the output's last."""
    model = config.model
    return (*[model.activation or "identity"] * len(model.hidden), model.output_activation or "identity")


def weight_name(layer: int, kind: str = "weight") -> str:
    """A parameter's name in an `nn.Sequential` where each `nn.Linear` is followed by its activation."""
    return f"{2 * layer}.{kind}"


class Part(NamedTuple):
    """Rows in a trial's own number type: inputs (N, I), class indices or scaled amounts, and row weights."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


class Job:
    """A design, its data, and the settings that vary from trial to trial as arrays (T,)."""

    def __init__(self, trials: Sequence[Trial], dataset: Dataset, threads: int = 1) -> None:
        configs = [trial.config for trial in trials]
        self.config, self.size, self.threads = configs[0], len(trials), threads
        self.design = Design.of(self.config, dataset.shape)
        self.classes = len(dataset.classes)
        self.parts = encode_parts(dataset, self.design)
        self.seeds = np.array([trial.seed for trial in trials], dtype=np.int64)
        self.init_scale = np.array([config.model.init_scale or 0.0 for config in configs])
        self.lr = np.array([config.optim.lr for config in configs], dtype=float)
        self.decay = np.array([config.optim.weight_decay or 0.0 for config in configs])
        self.momentum = np.array([config.optim.momentum or 0.0 for config in configs])
        self.smoothing = np.array([config.train.label_smoothing or 0.0 for config in configs])
        self.patience = np.array([config.train.patience or 0 for config in configs])
        dropout = np.array([config.model.dropout or 0.0 for config in configs])
        self.drop_threshold = (dropout * streams.LEVELS).astype(np.int32)
        self.drop_gain = 1 / (1 - dropout)
        self.drop_keys = streams.stream_keys(self.seeds, streams.DROPOUT)
        self.order_keys = streams.stream_keys(self.seeds, streams.ORDER)

    @property
    def device(self) -> str:
        """Where its tensors live."""
        return self.design.device

    def initial_weights(self) -> Arrays:
        return {name: values.astype(self.design.dtype) for name, values in self.draw_weights(np.asarray)}

    def draw_weights(self, convert: Callable[[np.ndarray], Array]) -> Iterator[tuple[str, Array]]:
        """Weights (T, O, I) and biases (T, O) in float64, computed on the arrays that `convert` makes.

        Each distinct seed is drawn once.
        """
        design = self.design
        seeds, owners = np.unique(self.seeds, return_inverse=True)
        keys = streams.stream_keys(seeds, streams.WEIGHTS)[:, None]
        owners, scale = convert(owners), convert(self.init_scale[:, None])
        initialiser = INITIALISERS[str(design.init)]
        for layer, (inputs, outputs) in enumerate(pairwise(design.widths)):
            kinds = [
                ("weight", initialiser.weight, (outputs, inputs)),
                ("bias", initialiser.bias, (outputs,)),
            ]
            for number, (kind, formula, shape) in enumerate(kinds[: 1 + design.bias]):
                u, v = uniforms(keys, 2 * layer + number, math.prod(shape), convert)
                values = formula(u, v, inputs, outputs)[owners] * scale
                yield weight_name(layer, kind), values.reshape(-1, *shape)


def uniforms(keys: np.ndarray, pair: int, count: int, convert: Callable[[np.ndarray], Array]) -> Array:
    """`count` uniform numbers from each of a pair of each key's streams: (T, 1) -> (2, T, count)."""
    stream_keys = streams.draw(keys, np.array([2 * pair, 2 * pair + 1], np.int32)[:, None, None])
    levels = streams.level(convert(stream_keys), convert(np.arange(count, dtype=np.int32)))
    return streams.uniform(levels * convert(np.ones(1)))  # The product is float64 in torch too.


def encode_parts(dataset: Dataset, design: Design) -> dict[str, Part]:
    """Balanced row weights give each class of the training rows the same total, and average 1."""
    weight_of = np.ones(len(dataset.classes))
    if design.balanced:
        counts = np.bincount(dataset.parts["train"].y, minlength=len(weight_of))
        weight_of = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    parts = {}
    for name, (x, y) in dataset.parts.items():
        weight = weight_of[y] if dataset.classes else np.ones(len(y))
        target = y if dataset.classes else (y - dataset.target_mean) / dataset.target_scale
        parts[name] = Part(*(np.ascontiguousarray(array, design.dtype) for array in (x, target, weight)))
    return parts


class Tally(NamedTuple):
    """Sums over a part's rows in float64, and the outputs (T, N, O) if they were asked for."""

    loss: np.ndarray  # (..., T)
    hits: np.ndarray  # (..., T, classes): right answers.
    outputs: np.ndarray = np.zeros(0)


class Engine(Protocol):
    """Trains a job's trials side by side. Stopping, history and scores are the caller's business."""

    def run(self, first: int, last: int, running: np.ndarray) -> tuple[np.ndarray, Tally]:
        """Train epochs first to last − 1. Give each one's summed training loss (E, T) and validation tally.

        What becomes of a trial that is not `running` does not matter.
        """

    def evaluate(self, part: str, keep_outputs: bool = False) -> Tally:
        """Tally a part, without dropout or label smoothing."""

    def weights(self) -> Arrays:
        """The weights by name, each (T, ...). They may be views that training goes on to change."""

    def set_weights(self, weights: Arrays) -> None: ...

    def state(self) -> Arrays:
        """All that training changes."""

    def set_state(self, state: Arrays) -> None: ...
