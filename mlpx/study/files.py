"""Files that are whole or absent whenever the program is stopped, and that show when they are damaged."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from mlpx.errors import InputError

PARTIAL = ".mlpx-partial"
SEAL = "digest"  # The key under which a file holds the digest of the rest of itself.
DAMAGED = "it has changed since mlpx wrote it"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it has been written in full."""
    partial = path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
    try:
        with naming(path):
            with partial.open("xb") as file:
                yield file
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's message would not say which disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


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


def sealed(content: Mapping[str, Any], skip: Collection[str] = ()) -> dict[str, Any]:
    """Plain data with a digest of all its keys but those to `skip`."""
    covered = {key: value for key, value in content.items() if key != SEAL and key not in skip}
    return {**content, SEAL: hashlib.sha256(json.dumps(covered).encode()).hexdigest()}


def check_seal(content: Mapping[str, Any], skip: Collection[str] = ()) -> None:
    """Raise ValueError if sealed data has changed. Format 1 had no seals."""
    if SEAL in content and sealed(content, skip)[SEAL] != content[SEAL]:
        raise ValueError(DAMAGED)


@contextmanager
def reading(path: Path, advice: str) -> Iterator[None]:
    """Name the study's file that turns out to be absent or damaged, and say what to do about it."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).rstrip(".")[:300]
        raise InputError(f"Cannot read {path}: {cause}. {advice}") from error


def open_plain(path: Path) -> BinaryIO:
    """A pipe or a device is never opened."""
    if not path.is_file():
        raise FileNotFoundError(path)
    return path.open("rb")


def read_json(path: Path) -> Any:
    with open_plain(path) as file:
        return json.load(file)


def checksum(file: BinaryIO) -> str:
    """The SHA-256 of an open file, which is left at its start."""
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
