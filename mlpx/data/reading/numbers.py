"""Numbers as people write them: 1,234.5 and 1.234,5 and $12 and 7%, and the ways of leaving one out."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlpx.data.reading.cells import is_number, mask, matches, trimmed

NO_ANSWER = frozenset({"", "?", "#n/a"})  # Missing even among classes.
NO_CATEGORY = NO_ANSWER | {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
MISSING_WORDS = NO_CATEGORY | {"none", "-", "--", "–", "—", ".", ".."}  # Missing among numbers and dates.
LARGEST = 1e100  # So that squares stay finite.

CURRENCIES = r"EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|CZK|HUF|zł|Kč|kr\.?|R\$"

# What may surround or group the digits, and what is put in its place.
DECORATIONS = (
    ("−", "-"),
    (rf"^({CURRENCIES}) | ({CURRENCIES})$", ""),
    (r"\s*[\p{Sc}%]\s*", ""),  # Sc is every currency sign.
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.+)-$", r"-\1"),
    (r"(\d)[ '’](\d{3})", r"\1\2"),
    (r"(\d)[ '’](\d{3})", r"\1\2"),  # Again, since neighbouring groups overlap.
)
GROUPING = {".": ",", ",": "."}
NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}([G]\d{2,3})*[G]\d{3})([M]\d*)?|[M]\d+)(e[-+]?\d+)?"
PATTERNS = {mark: NUMBER.replace("M", mark).replace("G", group) for mark, group in GROUPING.items()}


def among(texts: pa.Array, words: Collection[str]) -> np.ndarray:
    """Which texts are one of these lower-case words."""
    return mask(pc.is_in(pc.utf8_lower(texts), pa.array(list(words), pa.string())))


def parse_numbers(cells: pa.Array, decimal: str, missing: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is none, and which cells are stray: neither a finite number nor missing."""
    values, stray = _parse(cells, decimal, MISSING_WORDS | set(missing))
    absent = np.isin(values, numbers_in(missing)) | np.isnan(values)
    stray |= ~absent & (np.abs(values) > LARGEST)
    return np.where(absent | stray, np.nan, values + 0.0), stray  # Adding zero turns -0.0 into 0.0.


def numbers_in(words: Collection[str]) -> list[float]:
    """The values of those words that are plain numbers."""
    numbers = []
    for word in words:
        with suppress(ValueError):
            numbers.append(float(word))
    return numbers


def _parse(cells: pa.Array, decimal: str, missing: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Three ways that agree wherever they work, the quickest first."""
    none = np.zeros(len(cells), bool)
    if decimal == "." or is_number(cells):
        with suppress(pa.ArrowInvalid):
            return _floats(cells), none
    texts = trimmed(cells)
    texts = pc.if_else(among(texts, missing), None, texts)
    if not mask(pc.match_substring(texts, GROUPING[decimal])).any():
        with suppress(pa.ArrowInvalid):
            return _floats(pc.replace_substring(texts, decimal, ".")), none
    bare = _undecorated(texts)
    valid = matches(bare, PATTERNS[decimal])
    plain = pc.replace_substring(pc.replace_substring(bare, GROUPING[decimal], ""), decimal, ".")
    values = _floats(pc.if_else(valid, plain, None)) / np.where(mask(pc.match_substring(texts, "%")), 100, 1)
    return values, mask(texts.is_valid()) & ~valid


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _undecorated(texts: pa.Array) -> pa.Array:
    if matches(texts, r"-?[\w.,]*").all():
        return texts
    texts = pc.utf8_normalize(texts, "NFKC")  # Plain digits and spaces for wide and narrow ones.
    for pattern, replacement in DECORATIONS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def decimal_clues(texts: pa.Array) -> Mapping[str, str]:
    """A cell that shows "." to be the decimal mark, or one that shows ","; and under "?" one like 1,234.

    A column that is not mostly numbers gives no clue.
    """
    texts = texts.filter(~among(texts, MISSING_WORDS))
    bare = _undecorated(texts)
    point, comma = matches(bare, PATTERNS["."]), matches(bare, PATTERNS[","])
    if 2 * np.count_nonzero(point | comma) <= len(texts):
        return {}
    sure = max({".": point & ~comma, ",": comma & ~point}.items(), key=lambda item: item[1].sum())
    either = "?", point & comma & matches(bare, ".*[.,].*")
    return {clue: texts[int(found.argmax())].as_py() for clue, found in (sure, either) if found.any()}
