"""Check JSON against an example of its shape, since a study may come from anyone.

A shape is a type or a union of types, a `range` of integers, `[shape]` for a list, `{str: shape}` for a
mapping, or `{"key": shape, ...}` for a record, in which "key?" is optional and other keys are allowed.
"""

from typing import Any

Number = int | float


def expect(value: Any, shape: Any, where: str) -> None:
    """Raise ValueError unless `value` has this shape."""
    if isinstance(shape, list):
        expect(value, list, where)
        for item in value:
            expect(item, shape[0], where)
    elif isinstance(shape, dict):
        expect(value, dict, where)
        _expect_members(value, shape, where)
    elif not _fits(value, shape):
        raise ValueError(f"{where} cannot be {value!r:.40}")


def _expect_members(value: dict[str, Any], shape: dict[Any, Any], where: str) -> None:
    members = dict.fromkeys(value, shape[str]) if str in shape else shape
    for label, member in members.items():
        key = label if label in value else label.removesuffix("?")
        if key in value:
            expect(value[key], member, f"{where}.{key:.40}")
        elif key == label:
            raise ValueError(f"{where}.{key} is missing")


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, range):
        return type(value) is int and value in shape
    too_large = shape == Number and isinstance(value, int) and abs(value) >= 2**63  # NumPy could not hold it.
    return isinstance(value, shape) and not too_large
