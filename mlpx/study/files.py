"""Files that are whole or absent, whenever the program is stopped."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from mlpx.errors import InputError

PARTIAL = ".mlpx-partial"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it has been written in full."""
    partial = path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # A full disk's message would not say which disk.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(value: Any, path: Path, durable: bool = False) -> None:
    """`durable` waits for the disk, for a file that could not be made again after a power cut."""
    with atomic(path) as file:
        file.write(_lay_out(value).encode() + b"\n")
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _lay_out(value: Any) -> str:
    """JSON with a line for each key and each record. `indent` would give every seed a line, slowly."""
    if isinstance(value, dict):
        lines = (f"{json.dumps(key)}: {_lay_out_records(item)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + "\n}"
    return _lay_out_records(value)


def _lay_out_records(value: Any) -> str:
    if value and isinstance(value, list) and isinstance(value[0], dict):
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
    return json.dumps(value)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the study's file that turns out to be absent or damaged. A pipe or a device is never opened."""
    try:
        if not path.is_file():
            raise FileNotFoundError("it is missing")
        yield
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path}: {str(error).rstrip('.')[:300]}. "
            "Restore the file, or run the study's command again."
        ) from error


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
