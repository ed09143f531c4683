"""Run mlpx or a peer as a process of its own, and read off its time, memory and accuracy."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from subprocess import PIPE, STDOUT, Popen
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.peers.workloads import Workload

PEERS = Path(__file__).with_name("peers")


class Timing(NamedTuple):
    train: float
    whole: float
    megabytes: float
    accuracy: float


def medians(timings: Sequence[Timing]) -> Timing:
    return Timing(*map(median, zip(*timings, strict=True)))


def process(*arguments: str | Path) -> tuple[str, float, float]:
    """What Python printed when given these arguments, its wall time, and its peak memory in MB."""
    began = time.perf_counter()
    with Popen([sys.executable, *arguments], stdout=PIPE, stderr=STDOUT, text=True) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed:\n{printed}")
    return printed, time.perf_counter() - began, usage.ru_maxrss / 1024


def command(*overrides: str) -> Timing:
    """One mlpx command, into a study that is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study")
        _, whole, megabytes = process("-m", "mlpx", *overrides, f"out={study}")
        train = json.loads((study / "manifest.json").read_text())["seconds"]["train"]
        accuracy = pd.read_csv(study / "trials.csv").get("test_accuracy", pd.Series([np.nan])).mean()
    return Timing(train, whole, megabytes, accuracy)


def mlpx(work: Workload, *overrides: str) -> Timing:
    """A workload's command. Further overrides replace those of the same key."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "data.npz"), **work.data())
        return command(
            *{word.split("=")[0]: word for word in (*work.overrides(str(path)), *overrides)}.values()
        )


def peer(name: str, work: Workload, *flags: str) -> Timing:
    printed, whole, megabytes = process(PEERS / f"{name}_sweep.py", json.dumps(asdict(work)), *flags)
    found = json.loads(printed.splitlines()[-1])
    return Timing(found.get("train_seconds", np.nan), whole, megabytes, found.get("test_accuracy", np.nan))


def jax_modes(work: Workload) -> list[str]:
    """The JAX peer's modes, fastest first. Trying them also warms its cache."""
    return sorted(("vmap", "flat", "map"), key=lambda mode: peer("jax", work, mode).train)


def peak_flops(device: str) -> float:
    """The best rate of a large float32 matrix product in JAX, on every core or on the card."""
    import jax

    a = jax.device_put(np.ones((8192,) * 2 if device == "cuda" else (2048,) * 2, np.float32))
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        (a @ a).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * len(a) ** 3 / min(seconds)


def print_table(rows: Sequence[dict[str, str]]) -> None:
    """As Markdown, ready for the manual."""
    for cells in rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


if __name__ == "__main__":  # In a process of its own, so that JAX holds no memory while others are timed.
    print(peak_flops(sys.argv[1]))
