"""The engines that launch the Triton kernels. A call's epochs are all queued before the host waits."""

from abc import ABC, abstractmethod
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from triton import cdiv

import mlpx.backends.tensors  # noqa: F401
from mlpx.backends.gpu import layered, resident
from mlpx.backends.gpu.blocks import Settings, Sums
from mlpx.backends.gpu.feed import epochs, make_feed
from mlpx.backends.gpu.graphs import record
from mlpx.backends.gpu.layout import Layout, describe, side
from mlpx.backends.grouping import SCORED_ROWS
from mlpx.backends.job import Job, Part, Tally, weight_name
from mlpx.backends.results import Arrays

TILE = 64  # The longest side of a layered kernel's tile of weights.
JUDGED = 2048  # Outputs in one block of `layered.judge`.


class KernelEngine(ABC):
    def __init__(self, job: Job, layout: Layout) -> None:
        self.job, self.design, self.layout = job, job.design, layout
        self.net = describe(job.design, layout, bool(job.classes))
        self.zeros = partial(torch.zeros, device=job.device)
        self.parts = {name: Part(*map(self.upload, part)) for name, part in job.parts.items()}
        self.settings = Settings(*(self.upload(getattr(job, name)) for name in Settings._fields))
        self.feed = make_feed(job)
        self.sums = Sums(
            self.zeros(job.size, dtype=torch.float64),
            self.zeros(job.size, job.design.widths[-1], dtype=torch.float64),
        )
        # Each layer's weights and biases, with their moments along the second axis. Absent biases stay zero.
        self.memory = tuple(
            (self.zeros(job.size, 3, outputs, inputs), self.zeros(job.size, 3, outputs))
            for inputs, outputs in pairwise(job.design.widths)
        )
        self.named = {
            weight_name(layer, kind): tensor
            for layer, pair in enumerate(self.memory)
            for kind, tensor in zip(("weight", "bias")[: 1 + job.design.bias], pair, strict=False)
        }
        for name, values in job.draw_weights(partial(torch.as_tensor, device=job.device)):
            self.named[name][:, 0] = values

    @abstractmethod
    def train_epoch(self) -> None:
        """Train on the feed's epoch, adding its losses to `sums`."""

    @abstractmethod
    def tally(self, part: Part, outputs: Tensor) -> None:
        """Add a part's scores to `sums`, and fill in the outputs (T, N or 0, O)."""

    def upload(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(array, dtype=dtype, device=self.job.device)

    def score(self, part: str, keep_outputs: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        rows = len(self.parts[part].y)
        outputs = self.zeros(self.job.size, rows * keep_outputs, self.design.widths[-1])
        for total in self.sums:
            total.zero_()
        if rows:
            self.tally(self.parts[part], outputs)
        return self.sums.loss.clone(), self.sums.hits[:, : self.job.classes].clone(), outputs

    def run(self, first: int, last: int, running: np.ndarray) -> tuple[np.ndarray, Tally]:
        queued = []
        for _ in epochs(self.feed, self.design, first, last):
            self.sums.loss.zero_()
            self.train_epoch()
            queued.append((self.sums.loss.clone(), *self.score("val")[:2]))
        training, held, hits = (torch.stack(each).cpu().numpy() for each in zip(*queued, strict=True))
        return training, Tally(held, hits)

    def evaluate(self, part: str, keep_outputs: bool = False) -> Tally:
        return Tally(*(tensor.cpu().numpy() for tensor in self.score(part, keep_outputs)))

    def weights(self) -> Arrays:
        return {name: download(tensor[:, 0]) for name, tensor in self.named.items()}

    def set_weights(self, weights: Arrays) -> None:
        for name, tensor in self.named.items():
            tensor[:, 0] = self.upload(weights[name])

    def state(self) -> Arrays:
        return {name: download(tensor) for name, tensor in self.named.items()}

    def set_state(self, state: Arrays) -> None:
        for name, tensor in self.named.items():
            tensor.copy_(self.upload(state[name]))


def download(tensor: Tensor) -> np.ndarray:
    """NumPy allocates large arrays in huge pages, which fill several times faster than torch's."""
    array = np.empty(tensor.shape, np.float32)
    torch.from_numpy(array).copy_(tensor)
    return array


class ResidentEngine(KernelEngine):
    def __init__(self, job: Job, layout: Layout) -> None:
        super().__init__(job, layout)
        self.grid = (cdiv(job.size, layout.lanes),)
        self.options = {"num_warps": layout.warps, "num_stages": 1}

    def train_epoch(self) -> None:
        tensors = self.memory, self.settings, self.feed, self.parts["train"], self.sums
        sizes = self.job.size, self.design.rows, self.design.batch_size
        resident.train_epoch[self.grid](self.net, *tensors, *sizes, **self.options)

    def tally(self, part: Part, outputs: Tensor) -> None:
        sizes = self.job.size, len(part.y), outputs.shape[1]
        resident.tally[self.grid](self.net, self.memory, part, self.sums, outputs, *sizes, **self.options)


class LayeredEngine(KernelEngine):
    def __init__(self, job: Job, layout: Layout) -> None:
        super().__init__(job, layout)
        size, widths = job.design.batch_size, job.design.widths[1:]
        self.scored = max(size, min(SCORED_ROWS, job.design.rows))
        self.values = [self.zeros(job.size, self.scored, width) for width in widths]
        self.slopes = [self.zeros(job.size, size, width) for width in widths]
        self.replay = record(self.update, [*self.named.values(), self.sums.loss, self.feed.batch])

    def tiles(self, rows: int, height: int, width: int) -> tuple[int, int]:
        """The grid that covers every trial's matrix (rows, width)."""
        return cdiv(rows, height) * cdiv(width, side(width, TILE)), self.job.size

    def forward(self, part: Part, size: int, training: bool) -> None:
        """Run the feed's batch through the layers and the loss."""
        shared, count = (self.settings, self.feed), len(part.y)
        for layer, x in enumerate([part.x, *self.values[:-1]]):
            width, buffers = self.design.widths[layer + 1], (x, self.values[layer], self.slopes[layer])
            layered.forward[self.tiles(size, self.layout.height, width)](
                self.net,
                self.memory[layer],
                *shared,
                *buffers,
                count,
                size,
                layer,
                side(width, TILE),
                training,
            )
        buffers = self.values[-1], self.slopes[-1], self.sums
        height = JUDGED // self.layout.padded[-1]
        layered.judge[self.job.size,](self.net, *shared, part, *buffers, count, size, height, training)

    def update(self) -> None:
        """One batch. A short one is the same launches, with the rows past its end counting for nothing."""
        part, size = self.parts["train"], self.design.batch_size
        self.forward(part, size, training=True)
        for layer, x in reversed(list(enumerate([part.x, *self.values[:-1]]))):
            memory, deltas = self.memory[layer], self.slopes[layer]
            inputs, outputs = self.design.widths[layer : layer + 2]
            height, breadth = side(outputs, TILE), side(inputs, TILE)
            if layer > 0:
                layered.backward[self.tiles(size, self.layout.height, inputs)](
                    self.net, memory, deltas, self.slopes[layer - 1], size, layer, breadth
                )
            layered.descend[self.tiles(outputs, height, inputs)](
                self.net,
                memory,
                self.settings,
                self.feed,
                x,
                deltas,
                len(part.y),
                size,
                layer,
                height,
                breadth,
            )
        self.feed.batch.add_(1)

    def train_epoch(self) -> None:
        for _ in range(self.design.batches):
            self.replay()

    def tally(self, part: Part, outputs: Tensor) -> None:
        for batch, first in enumerate(range(0, len(part.y), self.scored)):
            self.feed.batch.fill_(batch)
            self.forward(part, self.scored, training=False)
            kept = outputs[:, first : first + self.scored]
            kept.copy_(self.values[-1][:, : kept.shape[1]])
