"""Rough costs, in processor cycles, to choose a layout by. They change no result."""


from mlpx.backends.cpu.layout import vector_width
from mlpx.backends.job import Design


def choose_lanes(design: Design, trials: int) -> int:
    width = vector_width(design)
    if design.parameters > 400 or trials < 4:
        return 1
    return min(4, -(-trials // width)) * width
