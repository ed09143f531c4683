"""What most people run today: Optuna's TPE driving a plain PyTorch loop, one process per core.

    python optuna_search.py DATA.npz TRIALS EPOCHS

The space and the network are those of benchmarks/search.py. Prints one JSON line.
"""

import json
import os
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

import numpy as np
import optuna
import torch
from torch import nn

data = {name: torch.from_numpy(array) for name, array in np.load(sys.argv[1]).items()}
trials, epochs = int(sys.argv[2]), int(sys.argv[3])
cores = len(os.sched_getaffinity(0))


def suggest(trial: optuna.Trial) -> tuple[int, float, float, float]:
    return (
        trial.suggest_categorical("width", [16, 32, 64]),
        trial.suggest_float("lr", 1e-5, 1, log=True),
        trial.suggest_float("weight_decay", 1e-4, 10, log=True),
        trial.suggest_float("dropout", 0, 0.8),
    )


@torch.no_grad()
def accuracy(model: nn.Module, part: str) -> float:
    return (model.eval()(data[f"x_{part}"]).argmax(1) == data[f"y_{part}"]).float().mean().item()


def train(width: int, lr: float, weight_decay: float, dropout: float) -> tuple[float, float]:
    """Unlike mlpx, this scores only once and keeps nothing, in the peer's favour."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, y = data["x_train"], data["y_train"]
    model = nn.Sequential(
        nn.Linear(x.shape[1], width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, int(y.max()) + 1)
    )
    optimiser = torch.optim.AdamW(model.parameters(), lr, weight_decay=weight_decay, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
    return accuracy(model, "val"), accuracy(model, "test")


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    running: dict[Future, optuna.Trial] = {}
    scores = []
    with ProcessPoolExecutor(cores) as pool:
        while len(scores) < trials:
            while len(running) < min(cores, trials - len(scores)):
                trial = study.ask()
                running[pool.submit(train, *suggest(trial))] = trial
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                scores.append(future.result())
                study.tell(running.pop(future), scores[-1][0])
    print(json.dumps(max(scores, key=lambda pair: pair[0])))


if __name__ == "__main__":
    main()
