"""From DATA and the options that go with it to a Dataset."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from zsl_jax.data.classes import ClassFiles, read_arrays, with_known_classes, with_listed_names
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.faults import blaming
from zsl_jax.data.io.class_lists import ClassList, names_mean_nothing, read_class_list_file
from zsl_jax.data.io.class_table import ClassTable, read_class_table
from zsl_jax.data.io.contents import Contents, Described, Request
from zsl_jax.data.io.dispatch import GLYPHS, locate, read_contents
from zsl_jax.data.io.folder import read_settings
from zsl_jax.data.io.name_vectors import (
    matched_name_vectors,
    name_vector_source,
    with_name_vectors,
)
from zsl_jax.data.labels import UNLABELLED, renumber, split_rows
from zsl_jax.data.names import name_finder, name_key, only_place, some_of
from zsl_jax.data.spelling import distinct_spellings, respelt
from zsl_jax.data.trait_coding import (
    TraitCoding,
    encode,
    fit_coding,
    plain_coding,
    unpack_table,
)
from zsl_jax.errors import ZslError, argument, did_you_mean, warn
from zsl_jax.files import PathLike

_NO_CLASS_REMEDY = " If it is no class, move the subfolder into one named 'unlabelled'."

SplitRows = tuple[Int[np.ndarray, " train"], Int[np.ndarray, " test"]]
# Takes contents whose classes are settled, and whether their names are all that describes them.
Embed = Callable[[Contents, bool], Contents]


def without_encoder(contents: Contents, by_name: bool) -> Contents:
    if contents.modality:
        raise ZslError(f"These {contents.modality}s need an encoder. Use zsl_jax.load.")
    return contents


def load(
    source: PathLike | None = None,
    *,
    features: PathLike | None = None,
    classes: PathLike | None = None,
    class_names: PathLike | None = None,
    word_vectors: PathLike | None = None,
    name_vectors: PathLike | None = None,
    unseen: str | Iterable[str] | None = None,
    class_column: str | None = None,
    ignore_columns: str | Iterable[str] | None = None,
    fill_blanks: bool = False,
    encoding: TraitCoding | None = None,
    known_classes: Described | None = None,
    embed: Embed = without_encoder,
) -> Dataset:
    """Read a benchmark folder, an `.npz` file, a table folder, or the built-in `glyphs`.

    Args:
        source: A path, `"glyphs"` (the default), or the name of a downloaded benchmark.
        features: Another `.mat` for a benchmark folder, or another `.npy` for a table folder.
        classes: Other descriptions, a table, a `.mat` or a bare matrix. Matched by name.
        class_names: A list of the names of that matrix's rows, or of classes for `word_vectors`.
        word_vectors: A GloVe or word2vec text file, to describe each class by its name's words.
        name_vectors: A class table of the names' vectors, in the features' own space.
        unseen: Classes to hold out of training, as a list or as `"A,B"`.
        class_column: The header of the class names in tables, where that isn't `class`.
        ignore_columns: Columns of the class table to leave out.
        fill_blanks: Fill empty cells of the class table with the seen classes' mean.
        encoding: A trained model's encoding, to use on the class table in place of a new one.
        known_classes: A trained model's names and descriptions, for classes that have no other.
        embed: Makes vectors of photographs, texts and names. `zsl_jax.load` supplies it.
    """
    path = locate(source)
    files = ClassFiles(*(_inside(path, file) for file in (classes, class_names, word_vectors)))
    class_column = class_column or (encoding["class_column"] if encoding else None)
    with _missing_data(source, features, *files, name_vectors):
        if features and not (path and path.is_dir()):
            raise ZslError(
                f"{argument('--features')} is for folders: {path or GLYPHS} holds its own. Leave "
                "it out."
            )
        files.check()
        request = Request(_inside(path, features), files.classes, class_column)
        contents = read_contents(path, request)
        contents = with_name_vectors(contents, _inside(path, name_vectors), class_column)
        if files.describer:
            contents = dataclasses.replace(contents, describer=str(files.describer))
        files = ClassFiles() if contents.has_read_classes else files
        listed = _class_list(contents, files, class_column, ignore_columns)
        known_names = known_classes[0] if known_classes else ()
        if listed and known_classes and not (listed.traits or files.describer):
            contents = dataclasses.replace(contents, class_table=None)  # the model's classes serve
        elif listed:
            contents = dataclasses.replace(contents, phrases=listed.phrases)
            if not listed.traits:
                return _from_names(path, contents, known_names, unseen, embed)
        table = listed.traits if listed else None
        if table := table or _class_table(path, contents, files, class_column, ignore_columns):
            table = dataclasses.replace(table, fill_blanks=fill_blanks or table.fill_blanks)
            if not (files.describer and known_classes):
                return _from_table(path, contents, table, unseen, encoding, embed)
        elif ignore_columns or fill_blanks:
            warn(
                f"{argument('--ignore-columns')} and {argument('--fill-blanks')} do nothing here: "
                "the descriptions are no table."
            )
        described = (table.names, encode(table, encoding or plain_coding(table))) if table else None
        if files.describer and not table:
            contents, names = with_listed_names(path, contents, files, class_column)
            described = read_arrays(files, names, encoding, known_classes, contents)
        if known_classes and (described or contents.descriptions is None):
            described = with_known_classes(str(files.describer), described, known_classes)
        return _from_arrays(path, contents, described, unseen, encoding, embed)


@contextlib.contextmanager
def _missing_data(source: PathLike | None, *files: PathLike | None) -> Iterator[None]:
    """Someone whose file doesn't fit the built-in data meant it for data of their own."""
    try:
        yield
    except ZslError as error:
        if source is None and (file := next(filter(None, files), None)):
            raise ZslError(
                f"DATA is missing. Give the samples that {file} goes with: a table folder, an "
                ".npz file or a benchmark folder."
            ) from error
        raise


def _inside(folder: Path | None, file: PathLike | None) -> Path | None:
    """A file that isn't in the working directory may be meant as one of the folder's."""
    if folder and file and not Path(file).exists() and (folder / file).exists():
        return folder / file
    return Path(file) if file else None


def _class_list(
    contents: Contents,
    files: ClassFiles,
    class_column: str | None,
    ignore_columns: str | Iterable[str] | None,
) -> ClassList | None:
    file = files.classes if files.is_table else None if files.describer else contents.class_table
    reads_phrases = bool(contents.modality or contents.reads_names or contents.name_vectors)
    if file is None or not (reads_phrases or files.is_table):
        return None
    known = (*contents.class_names, *(contents.class_order or ()))
    return read_class_list_file(
        file, class_column, ignore_columns, known, reads_phrases=reads_phrases
    )


def _class_table(
    path: Path | None,
    contents: Contents,
    files: ClassFiles,
    class_column: str | None,
    ignore_columns: str | Iterable[str] | None,
) -> ClassTable | None:
    known = (*contents.class_names, *(contents.class_order or ()))
    if files.classes and files.is_table:
        return read_class_table(files.classes, class_column, ignore_columns, known)
    if files.describer:
        return None
    if path and contents.packed_table and contents.descriptions is not None:
        if ignore_columns:
            raise ZslError(
                f"{argument('--ignore-columns')} needs a table: convert {path} to a table folder."
            )
        packed = contents.packed_table
        return unpack_table(path, packed, contents.class_names, contents.descriptions)
    if path and (own := contents.class_table):
        settings = read_settings(path)
        table = read_class_table(own, class_column or settings.class_column, ignore_columns, known)
        return dataclasses.replace(table, scaled=settings.scaled, fill_blanks=settings.fill_blanks)
    return None


def _from_names(
    path: Path | None,
    contents: Contents,
    known_names: Sequence[str],
    unseen: str | Iterable[str] | None,
    embed: Embed,
) -> Dataset:
    """The classes are those of `contents.phrases`, and of a trained model."""
    source = contents.describer or str(contents.class_table or path)
    names = respelt(list(contents.phrases), known_names)
    phrases = dict.fromkeys(known_names, ()) | dict(
        zip(names, contents.phrases.values(), strict=True)
    )
    contents, _ = _matched(path, contents, list(phrases), source)
    contents = embed(dataclasses.replace(contents, phrases=phrases), True)
    if (vectors := matched_name_vectors(contents)) is None:
        raise names_mean_nothing(source, f"the features of {path or GLYPHS}")
    contents = dataclasses.replace(
        contents, descriptions=vectors, name_vectors=(contents.class_names, vectors)
    )
    return _dataset(path, contents, _split(path, contents, unseen))


def _from_table(
    path: Path | None,
    contents: Contents,
    table: ClassTable,
    unseen: str | Iterable[str] | None,
    encoding: TraitCoding | None,
    embed: Embed,
) -> Dataset:
    contents, rows = _matched(path, contents, table.names, str(table.path))
    contents = embed(contents, False)
    split = _split(path, contents, unseen)
    seen = rows[np.unique(contents.labels[split[0]])]
    encoding = encoding or fit_coding(table, seen if seen.size else rows)
    contents = dataclasses.replace(contents, descriptions=encode(table, encoding)[rows])
    return _dataset(path, contents, split, encoding, table)


def _from_arrays(
    path: Path | None,
    contents: Contents,
    described: Described | None,
    unseen: str | Iterable[str] | None,
    encoding: TraitCoding | None,
    embed: Embed,
) -> Dataset:
    source = contents.describer or "the model"
    if described is None and contents.descriptions is None:
        if contents.name_vectors:
            names, source = contents.name_vectors[0], name_vector_source(contents)
            contents = _matched(path, contents, names, source)[0]
        if contents.name_vectors or contents.modality or contents.reads_names:
            return _from_names(path, _by_own_names(path, contents), (), unseen, embed)
    if described:
        contents, rows = _matched(path, contents, described[0], source)
        contents = dataclasses.replace(contents, descriptions=described[1][rows])
    contents = embed(contents, False)
    return _dataset(path, contents, _split(path, contents, unseen), encoding if described else None)


def _by_own_names(path: Path | None, contents: Contents) -> Contents:
    """With no list, the classes are those that the samples' labels or subfolders name."""
    if len(contents.class_names) < 2:
        found = (
            f"only the class {contents.class_names[0]!r}" if contents.class_names else "no class"
        )
        raise ZslError(
            f"{path} names {found}. List the classes, one on each line, in a file for "
            f"{argument('--classes')}."
        )
    names = contents.class_names
    if not contents.name_vectors:
        names = distinct_spellings(names)
    return dataclasses.replace(contents, phrases=dict.fromkeys(names, ()))


def _matched(
    path: Path | None, contents: Contents, names: Sequence[str], describer: str
) -> tuple[Contents, Int[np.ndarray, " classes"]]:
    """The contents with the described classes as their own, and each one's place in `names`.

    Classes keep the order that the data gives them, and others follow by name, so the order of
    the describing file's rows changes nothing.
    """
    find = name_finder(names)
    spelt = contents.class_names
    if contents.modality or contents.encoder:
        spelt = tuple(respelt(spelt, names))
    row_of_class = np.zeros(len(contents.class_names), dtype=np.int64)
    for label in np.setdiff1d(contents.labels, [UNLABELLED]):
        name = contents.class_names[label]
        where = contents.places.get(name, str(path or GLYPHS))
        places = find(spelt[label])
        if not places:
            other = _NO_CLASS_REMEDY if contents.modality == "image" else ""
            raise ZslError(
                f"{where}: the class {name!r} has no description in {describer}."
                f"{did_you_mean(name, names)} Correct the name, or add a row for the class.{other}"
            )
        row_of_class[label] = only_place(name, places, names, where)
    order = contents.class_names if contents.class_order is None else contents.class_order
    fixed = [places[0] for places in map(find, order) if places]
    if len(set(fixed)) < len(fixed):
        shared = names[next(row for row in fixed if fixed.count(row) > 1)]
        raise ZslError(f"{describer}: {shared!r} fits two classes of the data. Give each a row.")
    rest = sorted(set(range(len(names))) - set(fixed), key=lambda i: (name_key(names[i]), names[i]))
    rows = np.array(fixed + rest, dtype=np.int64)
    labels = renumber(contents.labels, np.argsort(rows)[row_of_class])
    class_names = tuple(names[row] for row in rows)
    return dataclasses.replace(contents, labels=labels, class_names=class_names), rows


def _split(path: Path | None, contents: Contents, unseen: str | Iterable[str] | None) -> SplitRows:
    with blaming(path or GLYPHS):
        return split_rows(
            contents.labels,
            contents.split,
            unseen,
            contents.class_names,
            is_benchmark=contents.is_benchmark,
        )


def _dataset(
    path: Path | None,
    contents: Contents,
    split: SplitRows,
    encoding: TraitCoding | None = None,
    table: ClassTable | None = None,
) -> Dataset:
    if contents.descriptions is None:
        lacks = "classes.csv" if path and path.is_dir() else "'descriptions'"
        raise ZslError(
            f"{path} has no {lacks}. Add that, or give a table with {argument('--classes FILE')}."
        )
    find = name_finder(contents.class_names)
    validation = [place for name in contents.validation_classes for place in find(name)]
    name_vectors = matched_name_vectors(contents)
    with blaming(path or GLYPHS):
        dataset = Dataset(
            GLYPHS if path is None else path.resolve().name.removesuffix(".npz"),
            contents.features,
            contents.labels,
            contents.descriptions,
            contents.class_names,
            *split,
            validation_classes=np.array(validation, dtype=np.int64),
            encoder=contents.encoder,
            encoding=encoding,
            ids=contents.ids,
            table=table,
            feature_names=contents.feature_names,
            has_numeric_labels=contents.has_numeric_labels,
            describer=contents.describer,
            name_vectors=name_vectors,
            prompt=contents.prompt,
            sources=contents.sources,
        )
    _warn_of_shared_ids(path, dataset)
    return dataset


def _warn_of_shared_ids(path: Path | None, dataset: Dataset) -> None:
    if dataset.ids and dataset.test_rows.size:
        tested = {dataset.ids[row] for row in dataset.test_rows.tolist()} - {""}
        shared = [dataset.ids[r] for r in dataset.train_rows.tolist() if dataset.ids[r] in tested]
        if shared:
            warn(
                f"{path}: the training and test samples overlap in the ids {some_of(shared)}. "
                "If those are the same samples, the test figures are too high: remove one of each."
            )
