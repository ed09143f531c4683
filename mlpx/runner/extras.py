"""Libraries that are installed only on request."""

from importlib.util import find_spec

from mlpx.errors import InputError


def require(library: str, extra: str, setting: str) -> None:
    """Refuse a setting whose library is missing."""
    if find_spec(library) is None:
        raise InputError(
            f"{setting} needs {library}, which is not installed. "
            f"In your clone of mlpx, run: pip install '.[{extra}]'"
        )
