"""Choose a group's engine and run it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from mlpx.backends import training
from mlpx.backends.grouping import is_independent, seconds
from mlpx.backends.job import Engine, Job, weight_name
from mlpx.backends.results import Arrays, Group, Results, Stopped, Watch
from mlpx.data.dataset import Dataset, Rows
from mlpx.spec.trial import BackendSpec, Config, Trial

SPAN_SECONDS = 0.2  # How long a compiled call may keep the progress bar and Ctrl-C waiting.
CARD_CORES, CARD_UPDATE_SECONDS = 200, 1e-5  # Roughly, the cores that a card is worth and its least delay.
ON_CPU = {"backend": BackendSpec("manual", "compiled"), "device": "cpu"}


def make_engine(job: Job, weights: Arrays | None = None) -> Engine:
    if job.design.factory is not None:
        from mlpx.backends.unfused import UnfusedEngine

        return UnfusedEngine(job)
    if job.design.device == "cuda":
        from mlpx.backends.gpu import engine

        return engine.make_engine(job)
    if is_independent(job.design):
        from mlpx.backends.cpu.engine import CompiledEngine

        return CompiledEngine(job, weights or job.initial_weights())
    if job.design.backend == "module":
        from mlpx.backends.module import ModuleEngine

        return ModuleEngine(job, weights or job.initial_weights())
    from mlpx.backends.stacked import StackedEngine

    return StackedEngine(job, weights or job.initial_weights())


def prepare(configs: Iterable[Config], announce: Callable[[str], None]) -> None:
    """Import and compile what these configurations need, by training a toy on each engine."""
    kinds = {(c.backend, c.device, c.train.dtype, c.model.factory is None): c for c in configs}
    if any(config.device == "cuda" for config in kinds.values()):
        announce("Each new network takes a few seconds to compile for the GPU.")
    for config in (config for config in kinds.values() if config.device == "cpu"):
        if is_independent(config):
            from mlpx.backends.cpu.compiled import is_cached

            if not is_cached(config.train.dtype):
                announce(
                    f"Compiling the {config.train.dtype} engine. This happens once, and takes a few seconds."
                )
        model = replace(config.model, hidden=(), factory=None, init="he")
        toy = replace(config, model=model, train=replace(config.train, epochs=1, steps=None))
        rows = Rows(np.zeros((2, 1)), np.arange(2))
        train(Group((Trial(toy, 0),)), Dataset(dict.fromkeys(("train", "val", "test"), rows), ("0", "1")))


def span(job: Job) -> int:
    """How many epochs to ask of an engine at a call."""
    design = job.design
    if design.engine != "compiled":
        return 1
    whole = seconds(design) * job.size
    if design.device == "cuda":
        whole = max(whole / CARD_CORES, design.epochs * design.batches * CARD_UPDATE_SECONDS)
    return max(1, int(SPAN_SECONDS / whole * design.epochs))


def train(group: Group, dataset: Dataset, watch: Watch | None = None) -> Results:
    """Train a group's trials side by side. Groups may train on several threads at once."""
    first = group.trials[0]
    if first.config.device == "cuda" and first.config.model.factory is None:
        from mlpx.backends.gpu.engine import warm_up

        warm_up(first, dataset)  # Not in `prepare`: it takes the data's shape, and the card's own process.
    began = time.time()
    job = Job(group.trials, dataset, group.threads)
    try:
        with np.errstate(all="ignore"):  # An overflow is a result, which the status reports.
            return training.train(make_engine(job), job, dataset, watch or Watch(), span(job), began)
    except (Stopped, OSError):
        raise
    except Exception as error:
        if job.design.factory is None:
            raise
        none, reason = np.zeros(job.size, np.int64), f"{job.design.factory}: {type(error).__name__}: {error}"
        return Results(("failed",) * job.size, none, none, error=reason, began=began, ended=time.time())


def outputs(config: Config, weights: Arrays, x: np.ndarray, width: int = 1) -> np.ndarray:
    """One trained network's outputs: (N, I) -> (N, O). Whatever trained it, this needs only a CPU.

    A user's own module must be told O, its `width`.
    """
    if config.model.factory is not None:
        from mlpx.backends.unfused import module_outputs

        return module_outputs(config, weights, x, width)
    width = len(weights[weight_name(len(config.model.hidden))])
    plain = replace(config, train=replace(config.train, class_weight=None, loss="mse"), **ON_CPU)  # type: ignore[arg-type]
    none, rows = Rows(x[:0], np.zeros(0, int)), Rows(x, np.zeros(len(x), int))
    job = Job([Trial(plain, 0)], Dataset({"train": none, "val": none, "test": rows}, ("",) * width))
    engine = make_engine(job, {name: array[None] for name, array in weights.items()})
    return engine.evaluate("test", keep_outputs=True).outputs[0]
