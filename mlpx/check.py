"""`mlpx check`: one network's outputs and gradients from every backend, side by side in float64."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from mlpx import backends
from mlpx.backends import networks
from mlpx.backends.job import Job, layer_activations, weight_name
from mlpx.backends.results import Arrays, Group
from mlpx.data.dataset import Dataset, Rows
from mlpx.errors import InputError
from mlpx.formulas.activations import ACTIVATIONS
from mlpx.spec.trial import BackendSpec, Config, OptimSpec, Trial

TOLERANCE = 1e-9
HUGE_RATE = 2.0**400
ENGINES = "compiled", "tensor"


class Check(NamedTuple):
    lines: list[str]
    passed: bool


def check(config: Config, seed: int, dataset: Dataset, probe: Sequence[float] | None = None) -> Check:
    """Compare outputs on `probe`, or on the first training row, and gradients on the first batch."""
    if config.model.factory is not None:
        raise InputError("model.factory has no manual backend to compare with. Leave it out of `mlpx check`.")
    if probe is not None and len(probe) != dataset.shape.inputs:
        raise InputError(f"probe has {len(probe)} values, but this data has {dataset.shape.inputs} inputs.")
    x = np.array([dataset.parts["train"].x[0] if probe is None else probe], dtype=np.float64)
    trial = Trial(replace(config, train=replace(config.train, dtype="float64", rule="backprop")), seed)
    with np.errstate(all="ignore"):
        forward, backward = compare_outputs(trial, dataset, x), compare_gradients(trial, dataset)
    passed = forward.passed and backward.passed
    lines = [*forward.lines, "", *backward.lines, ""]
    if config.train.rule != "backprop":
        lines.append(
            f"These are backpropagation's gradients: train.rule={config.train.rule} follows no gradient."
        )
    verdict = "Everything agrees" if passed else "They DIFFER: not everything agrees"
    return Check([*lines, f"{verdict} to a relative error of {TOLERANCE:g}."], passed)


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference over the largest value, so that a faint layer is judged on its own scale."""
    return float(np.abs(found - expected).max() / (max(np.abs(found).max(), np.abs(expected).max()) or 1))


def numpy_forward(config: Config, weights: Arrays, x: np.ndarray) -> np.ndarray:
    for layer, activation in enumerate(layer_activations(config)):
        z = x @ weights[weight_name(layer)].T + weights.get(weight_name(layer, "bias"), 0)
        x, _ = ACTIVATIONS[activation].formula(z)
    return x


def initial_weights(trial: Trial, dataset: Dataset) -> Arrays:
    return {name: array[0] for name, array in Job([trial], dataset).initial_weights().items()}


def compare_outputs(trial: Trial, dataset: Dataset, x: np.ndarray) -> Check:
    module = networks.build(trial.config, dataset.shape.inputs, dataset.shape.outputs)
    networks.load(module, initial_weights(trial, dataset))
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    expected = module(torch.tensor(x)).detach().numpy()
    others = {
        "NumPy": numpy_forward(trial.config, weights, x),
        "manual": backends.outputs(trial.config, weights, x),
    }

    def show(row: np.ndarray) -> str:
        return np.array2string(row[0], precision=10, threshold=4, edgeitems=2, max_line_width=200)

    widths = "-".join(map(str, (dataset.shape.inputs, *trial.config.model.hidden, dataset.shape.outputs)))
    lines = [f"Outputs of the {widths} network for the input {show(x)}", f"  nn.Module  {show(expected)}"]
    for name, found in others.items():
        lines.append(f"  {name:<9}  {show(found)}  difference {np.abs(found - expected).max():.1e}")
    return Check(lines, all(relative_error(found, expected) <= TOLERANCE for found in others.values()))


def gradients(trial: Trial, dataset: Dataset, backend: BackendSpec) -> Arrays:
    """Read the gradients off one real SGD step, at a rate so huge that the old weights round away."""
    train = replace(trial.config.train, epochs=1, steps=None, patience=None, diagnostics=False)
    config = replace(
        trial.config, backend=backend, train=train, optim=OptimSpec("sgd", HUGE_RATE, 0, "constant")
    )
    first_batch = {
        part: Rows(x[: train.batch_size], y[: train.batch_size]) for part, (x, y) in dataset.parts.items()
    }
    after = backends.train(Group((Trial(config, trial.seed),)), replace(dataset, parts=first_batch)).weights
    return {
        name: (before - after[name][0]) / HUGE_RATE
        for name, before in initial_weights(trial, dataset).items()
    }


def compare_gradients(trial: Trial, dataset: Dataset) -> Check:
    expected = gradients(trial, dataset, BackendSpec("module"))
    found = [gradients(trial, dataset, BackendSpec("manual", engine)) for engine in ENGINES]
    lines = [
        "Gradients on the first batch: autograd's norm, and each manual engine's relative error",
        f"  {'layer':<10}{'norm':>10}" + "".join(f"{engine:>10}" for engine in ENGINES),
    ]
    passed = True
    for layer in range(len(trial.config.model.hidden) + 1):
        # A layer's weights and bias count as one, as a bias's gradient alone can cancel to nothing.
        names = [name for name in (weight_name(layer), weight_name(layer, "bias")) if name in expected]
        truth, *others = (
            np.concatenate([grads[name].ravel() for name in names]) for grads in (expected, *found)
        )
        errors = [relative_error(other, truth) for other in others]
        agrees = all(error <= TOLERANCE for error in errors)
        cells = "".join(f"{value:>10.1e}" for value in (np.linalg.norm(truth), *errors))
        lines.append(f"  {layer + 1:<10}{cells}{'' if agrees else '  differs'}")
        passed &= agrees
    return Check(lines, passed)
