"""Classes for a trained model to gain: by their traits, by their names, or by both."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from zsl_jax.data.classes import ClassFiles, new_classes, read_classes
from zsl_jax.data.io.class_lists import ClassList, read_class_list_file
from zsl_jax.data.io.contents import Described
from zsl_jax.data.io.matrix import read_names
from zsl_jax.data.names import match_classes, name_finder, name_key, some_of
from zsl_jax.data.spelling import respelt
from zsl_jax.data.trait_coding import encode, plain_coding
from zsl_jax.errors import ZslError, argument, warn
from zsl_jax.files import PathLike
from zsl_jax.model import Model
from zsl_jax.workflows.embedding import OwnEncoder

_LIKELY_MISSPELT = 0.8


class NewClasses(NamedTuple):
    names: Sequence[str] = ()
    descriptions: Float32[np.ndarray, "classes attributes"] | None = None
    name_vectors: Float32[np.ndarray, "classes features"] | None = None

    def added_to(self, model: Model) -> Model:
        if not self.names:
            return model
        return model.add_classes(self.names, self.descriptions, name_vectors=self.name_vectors)


@dataclasses.dataclass(frozen=True)
class ClassOptions:
    """The arguments by which `predict` and `teach` are given classes."""

    classes: PathLike | None = None
    class_names: PathLike | None = None
    word_vectors: PathLike | None = None
    name_vectors: PathLike | None = None
    class_column: str | None = None
    ignore_columns: str | Iterable[str] | None = None
    fill_blanks: bool = False

    @property
    def files(self) -> tuple[PathLike | None, ...]:
        return self.word_vectors, self.classes, self.class_names, self.name_vectors

    def column(self, model: Model) -> str | None:
        return self.class_column or (model.encoding or {}).get("class_column")


def read_new_classes(model: Model, encoder: OwnEncoder, options: ClassOptions) -> NewClasses:
    """Those of the files' classes that the model doesn't know."""
    if not any(options.files):
        if options.ignore_columns or options.fill_blanks:
            warn(
                f"{argument('--ignore-columns')} and {argument('--fill-blanks')} do nothing "
                f"without {argument('--classes')}."
            )
        return NewClasses()
    path = Path(next(filter(None, options.files)))
    phrases, described = _read(model, encoder, options, path)
    if described is None and model.name_vectors is None:
        raise ZslError(
            f"{path} has only class names, but this model was trained without name vectors. Give "
            "a table that describes the classes as its own were described."
        )
    given = list(phrases)
    spelt = given if model.name_vectors is None else respelt(given, model.class_names)
    if described is None:
        find = name_finder(model.class_names)
        names, descriptions = tuple(name for name in spelt if not find(name)), None
        warn_of_misspellings(path, names, model.class_names)
    else:
        known = (model.class_names, model.descriptions)
        names, descriptions = new_classes(path, (tuple(spelt), described), known)
    if model.name_vectors is None:
        return NewClasses(names, descriptions)
    if options.name_vectors:
        listed, vectors = read_classes(
            options.name_vectors, None, class_column=options.class_column
        )
        rows = match_classes(names, listed, f"{options.name_vectors} needs a row for each class")
        return NewClasses(names, descriptions, vectors[rows])
    if encoder.is_ours:
        by_spelling = dict(zip(spelt, phrases.values(), strict=True))
        return NewClasses(names, descriptions, _encoded(model, encoder, by_spelling, names, path))
    if names and descriptions is None:
        raise ZslError(
            f"{path} has only class names, and this model has no encoder to read them. Give their "
            f"vectors, made as the model's were, with {argument('--name-vectors FILE')}."
        )
    return NewClasses(names, descriptions)


def warn_of_misspellings(where: object, new: Iterable[str], known: Sequence[str]) -> None:
    """A known class that is misspelt would become its own rival."""
    by_key = {name_key(name): name for name in known}
    by_letters = {"".join(sorted(key)): key for key in by_key}
    for name in new:
        key = name_key(name)
        near = difflib.get_close_matches(key, by_key, n=1, cutoff=_LIKELY_MISSPELT)
        like = near[0] if near else by_letters.get("".join(sorted(key)))
        # `class 12` is no misspelling of `class 11`.
        if like and _letters(like) != _letters(key):
            warn(f"{where}: {name!r} becomes a new class. Did you mean {by_key[like]!r}?")


def _letters(name: str) -> list[str]:
    return [letter for letter in name if not letter.isdigit()]


def _read(
    model: Model, encoder: OwnEncoder, options: ClassOptions, path: Path
) -> tuple[Mapping[str, Sequence[str]], Float32[np.ndarray, "classes attributes"] | None]:
    """Each class's phrases, and the descriptions if the files hold any that the model uses."""
    given = (options.classes, options.class_names, options.word_vectors)
    files = ClassFiles(*(Path(file) if file else None for file in given))
    files.check()
    column, has_names = options.column(model), model.name_vectors is not None
    if not any(files):
        return dict.fromkeys(read_names(path, column), ()), None
    listed: ClassList | None = None
    if files.is_table:
        listed = read_class_list_file(
            path, column, options.ignore_columns, model.class_names, reads_phrases=has_names
        )
    if listed and not listed.traits:
        return listed.phrases, None
    if files.is_table and not model.has_traits and (encoder.is_ours or options.name_vectors):
        warn(f"{path}: the model was trained without traits, so only the classes' names are used.")
        return listed.phrases if listed else dict.fromkeys(read_names(path, column), ()), None
    if listed and listed.traits:
        table = dataclasses.replace(listed.traits, fill_blanks=options.fill_blanks)
        return listed.phrases, encode(table, model.encoding or plain_coding(table))
    names, descriptions = read_classes(
        options.classes,
        model.encoding,
        class_names=options.class_names,
        word_vectors=options.word_vectors,
        class_column=options.class_column,
        ignore_columns=options.ignore_columns,
        fill_blanks=options.fill_blanks,
        known_classes=_described(model),
    )
    return dict.fromkeys(names, ()), descriptions


def _described(model: Model) -> Described:
    """Without the classes that came with samples or a name alone."""
    rows = np.flatnonzero(np.isfinite(model.descriptions).all(axis=1))
    return tuple(model.class_names[row] for row in rows), model.descriptions[rows]


def _encoded(
    model: Model,
    encoder: OwnEncoder,
    phrases: Mapping[str, Sequence[str]],
    new: Sequence[str],
    path: Path,
) -> Float32[np.ndarray, "classes features"] | None:
    rephrased = [name for name in model.class_names if phrases.get(name)]
    if not (new or rephrased):
        return None
    made = dict(zip(phrases, encoder.name_vectors(phrases, model.prompt), strict=True))
    kept = dict(zip(model.class_names, np.asarray(model.name_vectors), strict=True))
    if changed := [n for n in rephrased if not np.allclose(made[n], kept[n], atol=1e-3)]:
        warn(
            f"{path} has other phrases for {some_of(changed)} than the model has, and the model's "
            "are kept. To change them, train again."
        )
    return np.stack([made[name] for name in new]) if new else None
