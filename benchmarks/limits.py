"""Run the limits that are too slow for the tests, from both sides, under a cap on memory.

    python -m benchmarks.limits [PART OF A NAME ...]

Each case is a process of its own. It must end as expected and peak below 6 GB. Linux only.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

CAP_BYTES, PEAK_BYTES = 7_500_000_000, 6_000_000_000
ONCE = "train.epochs=1"
MILLION = f"data.n_train=1000000 train.batch_size=1000000 {ONCE}"
TABLE = "data=table data.path=data.csv data.target=y"
SMALL_TABLE = f"{TABLE} model.hidden=[4] {ONCE}"
TINY = "data.n_train=16 data.n_val=2 data.n_test=2 model.hidden=[]"
FACTORY = "backend=module model.factory=benchmarks.limits:wide_module"
PREDICT = "predict study new.csv -o predicted.csv"


class Case(NamedTuple):
    """Commands, of which the last is measured. It must be `refused` with these words, or else must work."""

    commands: str
    refused: str = ""
    prepare: Callable[[], object] = dict


def wide_module(inputs: int, outputs: int) -> object:
    from torch import nn

    return nn.Sequential(nn.Linear(inputs, 2048), nn.ReLU(), nn.Linear(2048, outputs))


def digits(rows: int, columns: int) -> None:
    """A table of one-digit numbers. The last column is the target."""
    rng, step = np.random.default_rng(0), 10_000_000 // columns
    with Path("data.csv").open("wb") as file:
        file.write(",".join([*(f"x{number}" for number in range(columns - 1)), "y\n"]).encode())
        for first in range(0, rows, step):
            text = np.full((min(step, rows - first), 2 * columns), ord(","), np.uint8)
            text[:, ::2] = rng.integers(ord("0"), ord("9"), (len(text), columns), np.uint8)
            text[:, -1] = ord("\n")
            file.write(text.data)


def many_classes(rows: int, new_rows: int = 1) -> None:
    """Three numbers and one of 1,000 labels, at 25 bytes a row."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % 1000
    x = rng.standard_normal((1000, 3))[labels] + 0.05 * rng.standard_normal((rows, 3))
    lines = [f"{a:.3f},{b:.3f},{c:.3f},k{label}\n" for (a, b, c), label in zip(x, labels, strict=True)]
    Path("data.csv").write_text("".join(["a,b,c,y\n", *lines]))
    Path("new.csv").write_text("".join(["a,b,c,y\n", *(lines[row % rows] for row in range(new_rows))]))


def zipped(megabytes: int) -> None:
    """A zip of a table, most of which is the trailing zeros of its numbers."""
    rng = np.random.default_rng(0)
    lines = "".join(f"{a}.{'0' * 58},{b}.{'0' * 58},{y}.000\n" for a, b, y in rng.integers(0, 9, (8192, 3)))
    with (
        ZipFile("data.csv", "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.csv", "w") as file,
    ):
        file.write(b"a,b,y\n" + lines[128:].encode())
        for _ in range(megabytes - 1):
            file.write(lines.encode())


def arrays(rows: int, columns: int) -> None:
    x = np.random.default_rng(0).standard_normal((rows, columns))
    y = (x[:, 0] > 0).astype(np.int8)
    np.savez("data.npz", x_train=x[2000:], y_train=y[2000:], x_test=x[:1000], y_test=y[:1000])


CASES = {
    "steps, stopping early": Case("data=iris train.steps=1000000000"),
    "steps, to the end": Case("data=iris train.steps=1000000000 train.patience=null", "5,000,000"),
    "weights, past": Case("data=iris model.hidden=[14000,14000]", "4 GB"),
    "weights, compiled": Case("data=iris model.hidden=[11000,11000] train.epochs=2"),
    "weights, module": Case("data=iris model.hidden=[11000,11000] train.epochs=2 backend=module"),
    "weights, tensor": Case("data=iris model.hidden=[8600,8600] train.epochs=3 backend.engine=tensor"),
    "weights, diagnosed": Case("data=iris model.hidden=[8100,8100] train.epochs=2 train.diagnostics=true"),
    "weights, many workers": Case(f"data=iris model.hidden=[6000,6000] {ONCE} seed=range(16) workers=16"),
    "classes, tabular": Case(
        "experiment=tabular data.path=data.csv data.target=y train.steps=20",
        prepare=partial(many_classes, 100_000),
    ),
    "classes, folds": Case(f"{SMALL_TABLE} data.folds=2", prepare=partial(many_classes, 1_000_000)),
    "classes, predicting": Case(f"{SMALL_TABLE}; {PREDICT}", prepare=partial(many_classes, 5000, 200_000)),
    "classes, predicting past": Case(
        f"{SMALL_TABLE}; {PREDICT}", "200,000,000", partial(many_classes, 5000, 200_001)
    ),
    "batch, module": Case(f"{MILLION} model.hidden=[512,512] model.activation=gelu backend=module"),
    "batch, tensor": Case(f"{MILLION} model.hidden=[512] backend.engine=tensor"),
    "batch, largest whole": Case(
        f"{MILLION} model.hidden=[120,120] model.activation=gelu backend.engine=tensor"
    ),
    "batch, factory": Case(f"{MILLION} {FACTORY}", "4 GB"),
    "batch, factory within": Case(f"data.n_train=115000 train.batch_size=115000 {ONCE} {FACTORY}"),
    "history, one trial": Case(f"{TINY} train.steps=5000000"),
    "history, all trials": Case(f"{TINY} train.epochs=1000000 seed=range(30)"),
    "history, past": Case(f"{TINY} train.epochs=1000000 seed=range(31)", "30,000,000"),
    "rows, one at a time": Case(
        f"data.n_train=19999000 data.n_val=500 data.n_test=500 train.batch_size=1 {ONCE}"
    ),
    "rows, table": Case(SMALL_TABLE, prepare=partial(digits, 20_000_000, 3)),
    "rows, table past": Case(SMALL_TABLE, "20,000,000", partial(digits, 20_000_001, 3)),
    "cells, arrays": Case(f"data=arrays data.path=data.npz {ONCE}", prepare=partial(arrays, 200_000, 1000)),
    "cells, table": Case(SMALL_TABLE, prepare=partial(digits, 2_000_000, 100)),
    "cells, table past": Case(SMALL_TABLE, "200,000,000", partial(digits, 2_000_001, 100)),
    "cells, longest table": Case(SMALL_TABLE, prepare=partial(digits, 20_000_000, 10)),
    "columns, table": Case(SMALL_TABLE, prepare=partial(digits, 100, 20_000)),
    "zip": Case(SMALL_TABLE, prepare=partial(zipped, 1024)),
    "zip, past": Case(SMALL_TABLE, "1,024 MB", partial(zipped, 1025)),
    "trials": Case(f"{TINY} seed=range(1000000)"),
}


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


def mlpx(command: str) -> tuple[int, str, float, int]:
    """The exit status, what was printed, the seconds and the peak bytes."""
    words = [sys.executable, "-m", "mlpx", *command.split()]
    if not command.startswith("predict"):
        words += ["-m", "out=study"]
    began, settings = time.perf_counter(), os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with Popen(words, stdout=PIPE, stderr=STDOUT, text=True, env=settings, preexec_fn=cap) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    return os.waitstatus_to_exitcode(status), printed, time.perf_counter() - began, usage.ru_maxrss * 1024


def passes(name: str, case: Case) -> bool:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with ProcessPoolExecutor(1) as helper:  # A child inherits its parent's peak, so this one stays small.
            helper.submit(case.prepare).result()
        *_, (status, printed, seconds, peak) = map(mlpx, case.commands.split("; "))
    right = status == (2 if case.refused else 0) and case.refused in printed and peak < PEAK_BYTES
    outcome = ("refused" if case.refused else "works") if right else "WRONG"
    print(f"| {name} | {outcome} | {seconds:.0f} | {peak / 1e9:.1f} |", flush=True)
    if not right:
        print(printed[-1000:], flush=True)
    return right


if __name__ == "__main__":
    print("| Case | Outcome | Seconds | Peak, GB |\n|---|---|---|---|")
    chosen = {
        name: case for name, case in CASES.items() if any(part in name for part in sys.argv[1:] or [""])
    }
    sys.exit(sum(not passes(name, case) for name, case in chosen.items()) > 0)
