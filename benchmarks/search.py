"""TPE against random search, and mlpx against Optuna driving a PyTorch loop, on the bundled digits.

python -m benchmarks.search [--trials 256] [--budget 64] [--seeds 10] [--epochs 50]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import PEERS, print_table, process
from mlpx import config, data

SPACE = (
    "model.hidden=[16],[32],[64]",
    "optim.lr=tag(log,interval(1e-5,1))",
    "optim.weight_decay=tag(log,interval(1e-4,10))",
    "model.dropout=interval(0,0.8)",
)
FIXED = ("data=arrays", "optim=adamw", "model.activation=relu", "model.init=torch", "train.batch_size=32")


def save_digits(path: Path, seed: int) -> None:
    """One split of the digits as mlpx encodes it, so that both sides train on the same numbers."""
    spec = config.plan(["data=digits", f"data.seed={seed}"]).trials[0].config.data
    arrays = {}
    for part, rows in data.load(spec).dataset(0, 0).parts.items():
        arrays |= {f"x_{part}": rows.x.astype(np.float32), f"y_{part}": rows.y.astype(np.int64)}
    np.savez(path, **arrays)


def search(path: Path, *overrides: str) -> tuple[float, float, float]:
    """The whole command's seconds, and the validation and test accuracy of its best configuration."""
    with tempfile.TemporaryDirectory() as study:
        words = (*FIXED, *SPACE, f"data.path={path}", *overrides, f"out={study}")
        _, seconds, _ = process("-m", "mlpx", "-m", *words)
        best = pd.read_csv(Path(study, "summary.csv")).iloc[0]
    return seconds, best["val_accuracy_mean"], best["test_accuracy_mean"]


def spread(values: np.ndarray) -> str:
    return f"{values.mean():.4f} ± {values.std(ddof=1):.4f}"


def compare_samplers(path: Path, seeds: int, budget: int, epochs: int) -> None:
    """Means and standard deviations over the search seeds. Each seed has its own split of the rows."""
    found: dict[str, list[tuple[float, ...]]] = {"random": [], "tpe": []}
    for seed in range(seeds):
        save_digits(path, seed)
        for name, scores in found.items():
            size = f"search.trials={budget}", f"search.seed={seed}", f"train.epochs={epochs}"
            scores.append(search(path, f"search={name}", *size, "report=false")[1:])
    random, tpe = np.array(found["random"]), np.array(found["tpe"])
    print_table(
        [
            {
                f"{budget} configurations": name,
                "best validation accuracy": spread(val),
                "its test accuracy": spread(test),
            }
            for name, (val, test) in {
                "random": random.T,
                "TPE": tpe.T,
                "TPE − random": (tpe - random).T,
            }.items()
        ]
    )


def compare_speed(path: Path, trials: int, epochs: int) -> None:
    save_digits(path, 0)
    printed, slow, _ = process(PEERS / "optuna_search.py", path, str(trials), str(epochs))
    size = "search=tpe", f"search.trials={trials}", f"train.epochs={epochs}"
    runs = {
        "Optuna and PyTorch": (slow, *json.loads(printed)),
        "mlpx report=false": search(path, *size, "report=false"),
        "mlpx": search(path, *size),
    }
    print_table(
        [
            {
                f"{trials} TPE trials": name,
                "whole command": f"{seconds:.1f} s",
                "sooner": f"{slow / seconds:.1f}×",
                "best validation accuracy": f"{val:.4f}",
                "its test accuracy": f"{test:.4f}",
            }
            for name, (seconds, val, test) in runs.items()
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=256, help="of the timed search")
    parser.add_argument("--budget", type=int, default=64, help="configurations for each sampler and seed")
    parser.add_argument("--seeds", type=int, default=10, help="at least 2")
    parser.add_argument("--epochs", type=int, default=50)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "digits.npz")
        compare_samplers(path, size.seeds, size.budget, size.epochs)  # This also compiles the engine.
        compare_speed(path, size.trials, size.epochs)


if __name__ == "__main__":
    main()
