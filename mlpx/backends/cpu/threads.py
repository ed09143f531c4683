"""What a kernel needs from its thread: a barrier for a team, and fast arithmetic near zero."""

import os
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlpx.backends.cpu.simd import INDEX, INT32, Pointer, intrinsic, kernel

X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_DENORMALS = 0x8040
PATIENT_SPINS = 20_000

give_way = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.int32())


@intrinsic
def arrive(typing: Any, counter: Any) -> Any:
    """Add one atomically, and give the count before."""
    return types.int64(counter), lambda _, builder, __, args: builder.atomic_rmw(
        "add", args[0], INDEX(1), "acq_rel"
    )


@intrinsic
def peek(typing: Any, counter: Any) -> Any:
    """Read a number that other threads write."""
    return types.int64(counter), lambda _, builder, __, args: builder.load_atomic(args[0], "acquire", 8)


@kernel
def barrier(counter: Pointer, team: int, abandoned: Pointer) -> None:
    """Wait until all of a team have come this far, or the job is abandoned."""
    goal = (arrive(counter) // team + 1) * team
    spins = 0
    while peek(counter) < goal and not peek(abandoned):
        spins += 1
        if spins > PATIENT_SPINS:  # The others may be waiting for this very core.
            give_way()


def float_mode(builder: ir.IRBuilder, action: str, cell: ir.Value) -> None:
    """Store (`st`) or load (`ld`) x86's floating-point control register."""
    if X86:
        signature = ir.FunctionType(ir.VoidType(), [cell.type])
        builder.call(
            cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.sse.{action}mxcsr"), [cell]
        )


@intrinsic
def flush_denormals(typing: Any) -> Any:
    """Treat denormals as zero, and give the mode before. Adam's moments decay into them, and x86 crawls."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        cell = cgutils.alloca_once_value(builder, INT32(0))
        float_mode(builder, "st", cell)
        before = builder.load(cell)
        builder.store(builder.or_(before, INT32(FLUSH_DENORMALS)), cell)
        float_mode(builder, "ld", cell)
        return before

    return types.int32(), emit


@intrinsic
def restore_float_mode(typing: Any, mode: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        float_mode(builder, "ld", cgutils.alloca_once_value(builder, args[0]))

    return types.void(types.int32), emit
