"""The compiled training loop: shuffle, batch, update and validate.

A batch goes through in rounds of a few panels. A team of threads shares out each round's panels, meets
at a barrier, and shares out the weights to update.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlpx.backends.cpu import layout
from mlpx.backends.cpu.layout import GUESS, LABEL, LOSS, WEIGHT
from mlpx.backends.cpu.matrix import Matrix, corner, product, transpose, transposed
from mlpx.backends.cpu.panels import Pack, Panel, backward, forward, line, loss, per_trial, units
from mlpx.backends.cpu.simd import Pointer, at, elementwise, inlined, kernel, pasted, start
from mlpx.backends.cpu.threads import barrier, flush_denormals, restore_float_mode
from mlpx.backends.job import Part
from mlpx.formulas import streams
from mlpx.formulas.optimisers import UPDATES, Step, Update
from mlpx.formulas.primitives import Array


class Packs(NamedTuple):
    """Every pack's lines, as `layout` names them."""

    state: np.ndarray
    settings: np.ndarray
    keys: np.ndarray
    running: np.ndarray


class Worker(NamedTuple):
    """One thread's place in its team, and its scratch space. The first four arrays are the team's."""

    member: int
    meeting: np.ndarray
    panels: np.ndarray
    gradient: np.ndarray
    counting: np.ndarray  # 0, 1, 2, ...
    block: np.ndarray
    orders: np.ndarray
    picks: np.ndarray
    row_keys: np.ndarray


class Span(NamedTuple):
    """Epochs first to last − 1, with `Design.steps` and `backprop.batch_scale` for a full and a last batch."""

    first: int
    last: int
    steps: np.ndarray
    scales: tuple[float, float]


class Totals(NamedTuple):
    """Sums by (held or training, epoch, pack, lane), hits by (epoch, pack, class, lane), and held outputs."""

    loss: np.ndarray
    hits: np.ndarray
    outputs: np.ndarray


class Round(NamedTuple):
    """Some rows of a batch, from `first` in the epoch's order, cut into panels."""

    first: int
    rows: int
    panel_rows: int
    panels: int


def stepping(formula: Update) -> Callable[..., tuple[Array, ...]]:
    def apply(grad: Array, weight: Array, m: Array, v: Array, factor: Array, lr: Array, *rest: Array) -> Any:
        new_weight, new_m, new_v = formula(weight, grad, m, v, Step(lr * factor, *rest))
        return new_weight, None if new_m is m else new_m, None if new_v is v else new_v

    return apply


def on_product(apply: Callable[..., Any]) -> Callable[..., Any]:
    return lambda delta, x, *rest: apply(delta.fma(x, 0), *rest)  # Rounded as `product` rounds it.


update = elementwise(*map(stepping, UPDATES))
update_by_product = elementwise(*map(on_product, map(stepping, UPDATES)))
fill = elementwise(lambda value: (value,))
scramble = elementwise(lambda key, epoch, *grid: (streams.scramble(streams.draw(key, epoch), *grid),))
draw_row_keys = elementwise(lambda key, epoch, row: (streams.draw(streams.draw(key, epoch), row),))


@kernel
def shuffle(pack: Pack, worker: Worker, epoch: int, rows: int) -> None:
    """`streams.epoch_orders`, once for each seed in the pack."""
    net, width = pack.net, 1 << pack.net.grid_bits
    for lane in range(net.lanes):
        if pack.keys[layout.ORDER_START * net.period + lane] == lane * net.order_size:
            order, key = (
                at(start(worker.orders), lane * net.order_size),
                pack.keys[layout.ORDER_KEY * net.period + lane],
            )
            grid = (key, epoch, start(worker.counting), net.grid_bits, net.grid_height, width)
            scramble(0, net.grid_height * width, (order,), grid)
            for position in range(rows):
                while order[position] >= rows:
                    order[position] = order[order[position]]


@inlined
def panel_of(pack: Pack, worker: Worker, batch: Round, number: int) -> Panel:
    pointer = at(start(worker.panels), number * pack.net.panel_size)
    return Panel(
        pointer,
        batch.panel_rows * pack.net.lanes,
        min(batch.panel_rows, batch.rows - number * batch.panel_rows),
    )


@inlined
def gather(pack: Pack, worker: Worker, panel: Panel, part: Part, first: int, learning: bool) -> None:
    """Copy rows into a panel: in each trial's own order when learning, else as they come."""
    net, lanes, used = pack.net, pack.net.lanes, panel.rows * pack.net.lanes
    picks, label, y = start(worker.picks), line(panel, LABEL), start(part.y)
    orders, starts = start(worker.orders), at(pack.keys, layout.ORDER_START * net.period)
    for row in range(panel.rows):
        for lane in range(lanes):
            pick = orders[starts[lane] + first + row] if learning else first + row
            picks[row * lanes + lane], label[row * lanes + lane] = pick, y[pick]
    for column in range(used, panel.columns):
        picks[column] = 0
    if net.balanced:
        for column in range(used):
            line(panel, WEIGHT)[column] = start(part.weight)[picks[column]]
    x, inputs = Matrix(line(panel, pack.layers[0].x), panel.columns, 1), part.x.shape[1]
    transpose(x, Matrix(start(part.x), inputs, 1), picks, used, inputs)


@inlined
def flip(pack: Pack, worker: Worker, panel: Panel) -> None:
    """A lone trial's gradients need one factor with its rows and columns really swapped."""
    for number in range(len(pack.layers)):
        layer = pack.layers[number]
        source, count = (layer.x, layer.inputs) if layer.by_output else (layer.slope, layer.outputs)
        flipped = Matrix(line(panel, layer.flipped), layer.line_size, 1)
        transpose(flipped, units(pack, panel, source), start(worker.counting), count, panel.rows)


@inlined
def add_gradient(
    pack: Pack, panel: Panel, layer: Any, grad: Pointer, first: int, lines: int, add: bool
) -> None:
    """Some lines of dL/dW = delta xᵀ, or of its transpose, as the weights are stored."""
    lanes, out = pack.net.lanes, Matrix(grad, layer.line_size, pack.net.lanes)
    left, columns = (layer.slope, layer.inputs) if layer.by_output else (layer.x, layer.outputs)
    right = transposed(units(pack, panel, layer.x))
    if lanes == 1:
        right = Matrix(line(panel, layer.flipped), layer.line_size, 1)
    product(
        out, corner(units(pack, panel, left), first, 0, 0), right, (lines, panel.rows, columns), lanes, add
    )


@inlined
def step_settings(pack: Pack, step: Pointer) -> tuple[Any, ...]:
    """What `stepping` makes a `Step` of, given a row of `Design.steps`."""
    lr, decay = per_trial(pack, pack.settings, layout.LR), per_trial(pack, pack.settings, layout.DECAY)
    momentum = per_trial(pack, pack.settings, layout.MOMENTUM)
    return step[0], lr, decay, momentum, pack.net.forget, step[1], step[2]


@inlined
def state_at(pack: Pack, offset: int) -> tuple[Pointer, Pointer, Pointer]:
    weight = at(pack.state, offset)
    return weight, at(weight, layout.M * pack.net.size), at(weight, layout.V * pack.net.size)


@inlined
def learn(pack: Pack, worker: Worker, batch: Round, opens: bool, closes: bool, settings: Any) -> None:
    """Add a round to the gradients. If it closes its batch, update each block while it is in the cache."""
    net, turn = pack.net, 0
    for number in range(len(pack.layers)):
        layer, first = pack.layers[number], 0
        while first < layer.lines:
            lines, offset = min(layer.block, layer.lines - first), layer.start + first * layer.line_size
            if turn == worker.member:
                grad = start(worker.block) if opens and closes else at(start(worker.gradient), offset)
                for index in range(batch.panels):
                    panel = panel_of(pack, worker, batch, index)
                    add_gradient(pack, panel, layer, grad, first, lines, index > 0 or not opens)
                if closes:
                    state = state_at(pack, offset)
                    update(net.update, lines * layer.line_size, state, (grad, *state, *settings))
            first, turn = first + lines, turn + 1 if turn + 1 < net.team else 0


@inlined
def learn_from_one_row(pack: Pack, panel: Panel, settings: Any) -> None:
    """With one row in each lane a gradient is a plain product, which need never be stored."""
    which = pack.net.update
    for number in range(len(pack.layers)):
        layer = pack.layers[number]
        x, first, size = line(panel, layer.x), layer.start, layer.line_size
        for output in range(layer.outputs):
            state, delta = (
                state_at(pack, first + output * size),
                (line(panel, layer.slope + output), panel.columns),
            )
            update_by_product(which, size, state, (delta, x, *state, *settings))


@inlined
def add_losses(pack: Pack, panel: Panel, sums: Pointer) -> None:
    lanes, losses = pack.net.lanes, line(panel, LOSS)
    if lanes == 1:
        total = sums[0]
        for row in range(panel.rows):
            total += losses[row]
        sums[0] = total
    else:
        for row in range(panel.rows):
            for lane in range(lanes):
                sums[lane] += losses[row * lanes + lane]


@kernel
def add_hits(pack: Pack, panel: Panel, hits: Pointer) -> None:
    """Held rows come in one order for all, so a row's lanes share its label."""
    lanes = pack.net.lanes
    for row in range(panel.rows):
        label, guesses = line(panel, LABEL)[row * lanes], at(line(panel, GUESS), row * lanes)
        counts = at(hits, int(label) * lanes)
        for lane in range(lanes):
            counts[lane] += 1.0 if guesses[lane] == label else 0.0


@kernel
def copy_outputs(pack: Pack, panel: Panel, outputs: Pointer, per_lane: int) -> None:
    lanes, layer = pack.net.lanes, pack.layers[len(pack.layers) - 1]
    for output in range(layer.outputs):
        y = line(panel, layer.y + output)
        for row in range(panel.rows):
            for lane in range(lanes):
                outputs[lane * per_lane + row * layer.outputs + output] = y[row * lanes + lane]


@kernel
def set_constants(pack: Pack, panel: Panel) -> None:
    """The ones: each row's weight, and the input that a bias multiplies."""
    fill(0, panel.columns, (line(panel, WEIGHT),), (1.0,))
    for number in range(len(pack.layers) if pack.net.bias else 0):
        layer = pack.layers[number]
        fill(0, panel.columns, (line(panel, layer.x + layer.inputs - 1),), (1.0,))


@pasted
def propagate(pack: Pack, worker: Worker, panel: Panel, epoch: int, scale: float, learning: bool) -> None:
    row_keys = start(worker.row_keys)
    if learning and pack.net.dropout:
        keys = per_trial(pack, pack.keys, layout.DROP_KEY)
        draw_row_keys(0, panel.columns, (row_keys,), (keys, epoch, start(worker.picks)))
    forward(pack, panel, row_keys, learning)
    loss(pack, panel, scale, learning)
    if learning:
        backward(pack, panel)
        if pack.net.lanes == 1:
            flip(pack, worker, panel)


@inlined
def meet(pack: Pack, worker: Worker) -> None:
    if pack.net.team > 1:
        barrier(start(worker.meeting), pack.net.team)


@pasted
def visit(pack: Pack, worker: Worker, part: Part, span: Span, epoch: int, learning: bool, sums: Any) -> None:
    """Take a pack once through a part's rows."""
    net, rows = pack.net, len(part.y)
    losses, hits, outputs, per_lane = sums
    batch_size, panel_rows = (net.batch, net.panel_rows) if learning else (rows, net.held_panel_rows)
    step = at(start(span.steps), 3 * (epoch - span.first) * ((rows + net.batch - 1) // net.batch))
    for index in range(worker.member, net.panels, net.team):
        set_constants(pack, panel_of(pack, worker, Round(0, 0, panel_rows, 0), index))
    first, opened = 0, 0
    while first < rows:
        end = min(opened + batch_size, rows)
        count, panels = min(end - first, net.panels * panel_rows), net.panels
        while (panels - 1) * panel_rows >= count:
            panels -= 1
        batch, scale = (
            Round(first, count, panel_rows, panels),
            span.scales[1] if end == rows else span.scales[0],
        )
        index = worker.member
        while index < panels:
            panel = panel_of(pack, worker, batch, index)
            gather(pack, worker, panel, part, first + index * panel_rows, learning)
            propagate(pack, worker, panel, epoch, scale, learning)
            index += net.team
        meet(pack, worker)
        for index in range(panels if worker.member == 0 else 0):
            panel = panel_of(pack, worker, batch, index)
            add_losses(pack, panel, losses)
            if net.classes and not learning:
                add_hits(pack, panel, hits)
            if per_lane and not learning:
                width = pack.layers[len(pack.layers) - 1].outputs
                copy_outputs(pack, panel, at(outputs, (first + index * panel_rows) * width), per_lane)
        if learning and net.batch == 1 and net.lanes > 1:
            learn_from_one_row(pack, panel_of(pack, worker, batch, 0), step_settings(pack, step))
        elif learning:
            learn(pack, worker, batch, first == opened, first + count == end, step_settings(pack, step))
        meet(pack, worker)
        first += count
        if first == end:
            opened, step = end, at(step, 3)


def run_epochs(
    records: tuple[np.ndarray, np.ndarray],
    packs: Packs,
    worker: Worker,
    train: Part,
    held: Part,
    span: Span,
    totals: Totals,
) -> None:
    """For each running pack and each epoch, learn from the training rows and then tally the held ones."""
    mode = flush_denormals()
    for number in range(len(packs.running)):
        lines = start(packs.state[number]), start(packs.settings[number]), start(packs.keys[number])
        pack = Pack(records[0][0], records[1], lines[0], lines[1], lines[2])
        for epoch in range(span.first, span.last if packs.running[number] else 0):
            if len(train.y):
                shuffle(pack, worker, epoch, len(train.y))
            for learning in range(1, -1, -1):
                losses = start(totals.loss[learning, epoch - span.first, number])
                hits = start(totals.hits[epoch - span.first, number])
                sums = (losses, hits, start(totals.outputs[number]), totals.outputs.shape[2])
                visit(pack, worker, train if learning else held, span, epoch, learning == 1, sums)
    restore_float_mode(mode)
