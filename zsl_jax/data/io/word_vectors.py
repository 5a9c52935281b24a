"""Classes described by their names' words, from a GloVe or word2vec text file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.arrays import as_float32
from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.faults import reading
from zsl_jax.data.names import name_key, some_of
from zsl_jax.data.tables.numerals import readings
from zsl_jax.data.text_files import open_text
from zsl_jax.errors import ZslError, warn

Vectors = dict[str, Float32[np.ndarray, " width"]]

_FORM = "a text file of word vectors"
_NUMBERING = re.compile(r"^\d+\.(?=\D)")  # as in CUB's 001.Black_footed_Albatross
_WORD = re.compile(r"[^\s_+/,;:()\"]+")
_JOINT = re.compile(r"[-.]|['’]s?\b|(?<=[a-z])(?=[A-Z])")


def describe_by_words(
    path: Path, names: Sequence[str], known: ClassSet | None = None
) -> Float32[np.ndarray, "classes width"]:
    """The mean of each name's words. The file must give a model's `known` classes as it did."""
    words = [word for name in (*names, *(known.names if known else ())) for word in _words(name)]
    vectors = _read(path, {key for word in words for key in (name_key(word), *_parts(word))})
    keys = [_keys(name, vectors) for name in names]
    if lost := [n for n, own in zip(names, keys, strict=True) if not vectors.keys() & own]:
        raise ZslError(
            f"{path} has no vector for any word of {some_of(lost)}. Name each class with words "
            "that the file has, or choose a file with more words."
        )
    if absent := sorted({key for own in keys for key in own} - vectors.keys()):
        warn(f"{path} has no vector for {some_of(absent)}, so a name's other words describe it.")
    if known:
        _require_same_vectors(path, vectors, known)
    return np.stack([_mean(own, vectors) for own in keys])


def _words(name: str) -> list[str]:
    return _WORD.findall(_NUMBERING.sub("", name))


def _parts(word: str) -> list[str]:
    return [name_key(part) for part in _JOINT.split(word) if part]


def _keys(name: str, vectors: Vectors) -> list[str]:
    """A word such as `hard-leaved` counts whole where the file has it, and else by its parts."""
    return [
        key
        for word in _words(name)
        for key in ([name_key(word)] if name_key(word) in vectors else _parts(word))
    ]


def _mean(keys: list[str], vectors: Vectors) -> Float32[np.ndarray, " width"]:
    return np.mean([vectors[key] for key in keys if key in vectors], axis=0)


def _read(path: Path, wanted: set[str]) -> Vectors:
    """One line at a time. Of a word's spellings the lower-case one wins, or else the first."""
    vectors: Vectors = {}
    in_lower_case, width = set(), 0
    with reading(path, _FORM), open_text(path) as file:
        for number, line in enumerate(file, 1):
            word, rest = (*line.split(maxsplit=1), "", "")[:2]
            if not width:
                if not word or (word.isdigit() and rest.strip().isdigit()):
                    continue  # word2vec's header, which gives the two sizes
                width = len(_numbers(path, number, rest.split(), None))
            key = word.lower() if word.isascii() else name_key(word)
            if key not in wanted or key in in_lower_case:
                continue
            cells = rest.split()
            if len(cells) > width and not readings(cells[0]):
                continue  # a few of GloVe's words hold spaces
            if word == word.lower():
                in_lower_case.add(key)
            if key in in_lower_case or key not in vectors:
                vectors[key] = _numbers(path, number, cells, width)
            if in_lower_case == wanted:
                break
    return vectors


def _numbers(
    path: Path, line: int, cells: list[str], width: int | None
) -> Float32[np.ndarray, " width"]:
    try:
        vector = as_float32(np.array(cells, dtype=np.float64))
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not vector.size or width not in (None, vector.size) or not np.isfinite(vector).all():
        raise ZslError(
            f"{path}, line {line} is not a word and then {width or 'its'} numbers, with spaces "
            "between. Give GloVe or word2vec vectors as text, or fetch the file again."
        )
    return vector


def _require_same_vectors(path: Path, vectors: Vectors, known: ClassSet) -> None:
    """By content, so that a part of the same file serves as well as the whole."""
    pairs = [
        (_mean(keys, vectors), description)
        for name, description in zip(known.names, known.descriptions, strict=True)
        if description.any() and vectors.keys() & (keys := _keys(name, vectors))
    ]
    if not pairs:
        warn(
            f"{path} has no word of the model's own classes, so nothing shows that these are the "
            "vectors that it was trained on."
        )
    elif not any(a.shape == b.shape and np.allclose(a, b, atol=1e-4) for a, b in pairs):
        raise ZslError(
            f"{path} gives the model's own classes other descriptions than it was trained on. "
            "Describe new classes as those were: with the same word vectors, table or matrix."
        )
