"""A stock Hydra multirun of the PyTorch loop: one job after another, each with every core.

    python hydra_sweep.py WORKLOAD

Times a sweep of up to four jobs, after one to warm up, and scales that to the whole sweep.
Prints one JSON line. Start-up is left out, in the peer's favour.
"""

import json
import sys
import tempfile
import time

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

import torch_sweep

ConfigStore.instance().store("job", {"seed": 0})


@hydra.main(version_base=None, config_name="job")
def job(config: DictConfig) -> None:
    torch_sweep.train(config.seed)


if __name__ == "__main__":
    torch_sweep.workers = 1
    torch_sweep.train(0)
    jobs = min(4, torch_sweep.work.trials)
    with tempfile.TemporaryDirectory() as folder:
        sys.argv[1:] = ["-m", f"seed=range({jobs})", f"hydra.sweep.dir={folder}"]
        began = time.perf_counter()
        job()
        seconds = time.perf_counter() - began
    print(json.dumps({"train_seconds": round(seconds * torch_sweep.work.trials / jobs, 3)}))
