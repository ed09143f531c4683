"""Choose a card's engine for a job, and compile it before the clock starts."""

from dataclasses import replace

import numpy as np
from triton.runtime.errors import OutOfResources

from mlpx.backends.gpu.graphed import GraphedEngine
from mlpx.backends.gpu.kernels import LayeredEngine, ResidentEngine
from mlpx.backends.gpu.layout import has_kernels, layered_layout, resident_layout
from mlpx.backends.interface import Engine
from mlpx.backends.job import Design, Job
from mlpx.data.dataset import Dataset, Rows
from mlpx.spec.trial import Trial

WARM: set[tuple[Design, bool]] = set()
TOO_LARGE: set[Design] = set()  # For the resident kernels, in this card's shared memory.


def essence(design: Design) -> Design:
    """A design less what no kernel is compiled for."""
    return design._replace(rows=0, updates=0)


def make_engine(job: Job) -> Engine:
    if not has_kernels(job.design):
        return GraphedEngine(job)
    layout = resident_layout(job.design)
    if layout is None or essence(job.design) in TOO_LARGE:
        return LayeredEngine(job, layered_layout(job.design))
    return ResidentEngine(job, layout)


@np.errstate(all="ignore")
def warm_up(trial: Trial, dataset: Dataset) -> None:
    """Compile and load all that a trial's design launches, by training it on a single batch."""
    design = essence(Design.of(trial.config, dataset.shape))
    if (design, bool(dataset.classes)) in WARM:
        return
    batch = Rows(*(array[: design.batch_size] for array in dataset.parts["train"]))
    job = Job([trial] * 2, replace(dataset, parts=dict.fromkeys(dataset.parts, batch)))
    try:
        make_engine(job).run(0, 1, np.ones(job.size, bool))
    except OutOfResources:
        TOO_LARGE.add(design)
        make_engine(job).run(0, 1, np.ones(job.size, bool))
    WARM.add((design, bool(dataset.classes)))
