"""Categories and classes: the different spellings of one label, merged."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlpx.data.features import Labels
from mlpx.data.reading.cells import Words
from mlpx.data.reading.numbers import NO_CATEGORY, among, parse_numbers


def label_keys(texts: pa.Array, ignore_case: bool) -> pa.Array:
    """The form in which labels are compared: single spaces, composed accents, 2 for 2.0, and lower case."""
    keys = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFC"), r"[\s\x{a0}]+", " ")
    keys = pc.replace_substring_regex(keys, r"^([-+]?\d+)[.,]0{1,2}$", r"\1")
    return pc.utf8_lower(keys) if ignore_case else keys


def declared_missing(texts: pa.Array, missing: Collection[str]) -> np.ndarray:
    """Which texts `data.missing` names, as they are spelt or as the same number."""
    if not missing:
        return np.zeros(len(texts), bool)
    with_them, without = (np.isnan(parse_numbers(texts, ".", words)[0]) for words in (missing, ()))
    return among(texts, missing) | (with_them & ~without)


def as_labels(words: Words, missing: Collection[str], ignore_case: bool) -> Labels:
    """A column of categories, with its levels in sorted order."""
    absent = among(words.texts, NO_CATEGORY) | declared_missing(words.texts, missing)
    keys = pc.if_else(absent, "", label_keys(words.texts, ignore_case))
    levels = pc.unique(keys.filter(words.counts > 0)).sort()
    return Labels(pc.index_in(keys, levels).fill_null(0).to_numpy()[words.codes], levels.to_pylist())


def join(first: Labels, second: Labels) -> Labels:
    """One column from two."""
    places = {level: place for place, level in enumerate(dict.fromkeys(first.levels + second.levels))}
    renumber = np.array([places[level] for level in second.levels], first.codes.dtype)
    return Labels(np.concatenate([first.codes, renumber[second.codes]]), list(places))


def spellings(words: Words, ignore_case: bool) -> dict[str, list[str]]:
    """Each label's spellings, the commonest first."""
    keys = label_keys(words.texts, ignore_case).to_pylist()
    texts, counts = words.texts.to_pylist(), words.counts
    found = defaultdict(list)
    for code in sorted(np.flatnonzero(counts), key=lambda code: (-counts[code], texts[code])):
        found[keys[code]].append(texts[code])
    return found


def merged(found: dict[str, list[str]]) -> list[str]:
    """A phrase for each label that was written in several ways."""
    return [" = ".join(map(repr, texts)) for texts in found.values() if len(texts) > 1]
