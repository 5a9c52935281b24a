"""DATA as a table folder: `samples.csv`, `classes.csv` and perhaps `features.npy`."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Int, Num

from zsl_jax.data.arrays import check_length, check_matrix
from zsl_jax.data.columns import Names
from zsl_jax.data.dataset import Dataset
from zsl_jax.data.faults import blaming, reading
from zsl_jax.data.io.cells import TABLE_SUFFIXES, cell_text, write_csv
from zsl_jax.data.io.class_table import marked
from zsl_jax.data.io.contents import Contents, Request, given, split_words, validation_names
from zsl_jax.data.io.npy import map_npy
from zsl_jax.data.io.sample_table import SampleTable, open_samples
from zsl_jax.data.io.sheet import Row
from zsl_jax.data.io.stream import FeatureStream, Parts, of_matrix
from zsl_jax.data.labels import BLANK, UNLABELLED, distinct_names, split_code
from zsl_jax.data.names import name_key, some_of, tidy
from zsl_jax.data.trait_coding import plain_cells
from zsl_jax.errors import ZslError, warn

FEATURES_FILE = "features.npy"
SETTINGS_FILE = "zsl.json"
NAME_VECTORS = "name_vectors"
_CLASS_LISTS = ("classes.json", "classes.txt")


@dataclasses.dataclass(frozen=True)
class Settings:
    """What the tables have no place for. `zsl data convert` writes it to `zsl.json`."""

    class_order: tuple[str, ...] = ()
    validation_classes: tuple[str, ...] = ()
    encoder: str | None = None
    feature_names: tuple[str, ...] = ()
    class_column: str | None = None
    scaled: bool = True
    fill_blanks: bool = False
    prompt: str | None = None


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS_FILE
    if not path.exists():
        return Settings()
    with reading(path, "the settings of a table folder"):
        given = Settings(**json.loads(path.read_bytes()))
        return dataclasses.replace(
            given,
            class_order=tuple(map(tidy, given.class_order)),
            validation_classes=tuple(map(tidy, given.validation_classes)),
            feature_names=tuple(map(tidy, given.feature_names)),
        )


def find_table(folder: Path, stem: str) -> Path | None:
    names = {stem + suffix for suffix in TABLE_SUFFIXES if suffix != ".txt"}
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        listed = some_of([path.name for path in found])
        raise ZslError(f"{folder} has {listed}, which may differ. Move all but one away.")
    return found[0] if found else None


def own_class_file(folder: Path) -> Path | None:
    """A folder of photographs or texts may describe its classes by their names alone."""
    lists = (p for p in sorted(folder.iterdir()) if p.name.lower() in _CLASS_LISTS)
    return find_table(folder, "classes") or next(lists, None)


def find_array(folder: Path) -> Path | None:
    return folder / FEATURES_FILE if (folder / FEATURES_FILE).exists() else None


def read_folder(folder: Path, request: Request) -> Contents:
    samples = _samples_in(folder, request, labelled=True)
    settings, own = read_settings(folder), find_array(folder)
    features = request.features or own
    columns = SampleColumns(samples)
    if features:
        matrix: np.ndarray = map_npy(features)
        check_matrix(matrix.shape, matrix.dtype, f"{features}: features")
        for row in rows_beside(samples, features, len(matrix)):
            columns.add(row)
        # The settings name the columns of the folder's own array, and of no other.
        headers = settings.feature_names if own and own.samefile(features) else None
    else:
        matrix, headers = _table_features(samples, columns), samples.feature_names
    return dataclasses.replace(
        columns.contents(matrix),
        validation_classes=settings.validation_classes,
        encoder=settings.encoder,
        feature_names=headers or None,
        class_order=settings.class_order,
        class_table=None if request.classes else find_table(folder, "classes"),
        name_vector_table=find_table(folder, NAME_VECTORS),
        prompt=settings.prompt,
    )


def read_table(path: Path, request: Request) -> Contents:
    """Labelled features in one file, which describes no class."""
    samples = open_samples(path, request.class_column, labelled=True).with_features(request.names)
    columns = SampleColumns(samples)
    contents = columns.contents(_table_features(samples, columns))
    return dataclasses.replace(contents, feature_names=samples.feature_names)


def _samples_in(folder: Path, request: Request, *, labelled: bool) -> SampleTable:
    table = find_table(folder, "samples") or folder / "samples.csv"
    return open_samples(table, request.class_column, labelled=labelled)


def rows_beside(samples: SampleTable, features: Path, count: int) -> Iterator[Row]:
    """The table's rows, of which there must be one for each row of the array."""
    table = samples.table
    if samples.features:
        extra = some_of([table.header[place] for place in samples.features])
        warn(f"{table.path}: the features are those of {features.name}, so {extra} is left out.")
    # In a table of one column, an unlabelled sample is an empty line.
    keep_empty = len(table.header) == 1 and sum(1 for _ in table.rows()) < count
    found, unread = 0, set(range(len(table.header))) - {samples.label, samples.id, samples.split}
    for found, row in enumerate(table.rows(keep_empty=keep_empty, unread=unread), 1):
        if found <= count:
            yield row
    check_length(range(found), str(table.path), count, str(features))


def require_features(samples: SampleTable) -> None:
    if not samples.features:
        raise ZslError(
            f"{samples.table.path} has no feature columns, and there is no {FEATURES_FILE} "
            "beside it. Add one or the other."
        )


def _table_features(
    samples: SampleTable, columns: "SampleColumns"
) -> Num[np.ndarray, "samples features"]:
    require_features(samples)
    parts = []
    for rows, batch in samples.batches():
        parts.append(batch)
        for row in rows:
            columns.add(row)
    if not parts:
        raise ZslError(f"{samples.table.path} has a header but no samples. Add a row for each.")
    return np.concatenate(parts)


class SampleColumns:
    """The text columns of a table of samples, gathered row by row."""

    def __init__(self, samples: SampleTable) -> None:
        self.samples = samples
        self.numbers: list[int] = []
        self.labels: list[str] = []
        self.ids: list[str] = []
        self.splits: list[str] = []
        kept = [(samples.label, self.labels), (samples.id, self.ids), (samples.split, self.splits)]
        self._kept = [(place, cells) for place, cells in kept if place is not None]

    def add(self, row: Row) -> None:
        self.numbers.append(row.number)
        for place, cells in self._kept:
            cells.append(cell_text(row.cells[place]))

    def contents(self, features: Num[np.ndarray, "samples features"]) -> Contents:
        labels, names = distinct_names(np.array(self.labels or [""] * len(features), dtype=object))
        return Contents(
            features=features,
            labels=labels,
            class_names=names,
            split=None if self.samples.split is None else self._split_codes(labels),
            ids=None if self.samples.id is None else tuple(self.ids),
            places=self._first_places(labels, names),
        )

    def _first_places(
        self, labels: Int[np.ndarray, " samples"], names: tuple[str, ...]
    ) -> dict[str, str]:
        firsts = zip(*np.unique(labels, return_index=True), strict=True)
        column = self.samples.label
        return {names[label]: self._where(at, column) for label, at in firsts if label >= 0}

    def _split_codes(
        self, labels: Int[np.ndarray, " samples"]
    ) -> Int[np.ndarray, " samples"] | None:
        places, words = distinct_names(np.array(self.splits, dtype=object))
        if not words:
            return None
        codes = []
        for place, word in enumerate(words):
            with blaming(self._where((places == place).argmax(), self.samples.split)):
                codes.append(split_code(word))
        split = np.array([*codes, BLANK])[places]
        if (undecided := (split == BLANK) & (labels != UNLABELLED)).any():
            where = self._where(undecided.argmax(), self.samples.split)
            raise ZslError(f"{where}: the cell is empty. Write 'train' or 'test'.")
        return split

    def _where(self, sample: int | np.integer, column: int | None) -> str:
        return self.samples.table.where(self.numbers[sample], column or 0)


def stream_table(path: Path, request: Request) -> FeatureStream:
    samples = open_samples(path, request.class_column, labelled=False, expected=request.names)
    return _of_table(samples, request.names)


def _of_table(samples: SampleTable, names: Names, encoder: str | None = None) -> FeatureStream:
    def read(size: int) -> Parts:
        for rows, batch in samples.batches(size):
            yield None if place is None else [cell_text(row.cells[place]) for row in rows], batch

    require_features(samples)
    samples = samples.with_features(names)
    place, name = samples.id, str(samples.table.path)
    return FeatureStream(name, len(samples.features), None, encoder, read)


def stream_folder(folder: Path, request: Request) -> FeatureStream:
    samples = _samples_in(folder, request, labelled=False)
    settings, array, place = read_settings(folder), find_array(folder), samples.id
    if array is None:
        return _of_table(samples, request.names, settings.encoder)
    matrix = map_npy(array)

    def ids() -> Iterator[str]:
        for number, row in enumerate(rows_beside(samples, array, len(matrix))):
            yield str(number) if place is None else cell_text(row.cells[place])

    return of_matrix(str(array), matrix, ids, settings.encoder, settings.feature_names or None)


def write_folder(dataset: Dataset, path: Path) -> None:
    path.mkdir()
    np.save(path / FEATURES_FILE, dataset.features)
    names = [*dataset.class_names, ""]
    labels = [names[label] for label in dataset.labels.tolist()]
    samples = {"id": dataset.ids, "class": labels, "split": split_words(dataset)}
    _write_columns(path / "samples.csv", given(samples))
    table, encoding = dataset.table, dataset.encoding
    if table and encoding:
        cells = plain_cells(table, encoding, dataset.class_names)
        columns = {marked(header, table.encoder): column for header, column in cells.items()}
    else:
        columns = _numbered("a", dataset.descriptions)
    # A trait may be headed 'class' too, as the taxonomic rank is.
    key = table.class_column if table and "class" in map(name_key, columns) else None
    if dataset.has_traits:
        _write_columns(path / "classes.csv", {key or "class": dataset.class_names, **columns})
    if dataset.name_vectors is not None:
        vectors = _numbered("v", dataset.name_vectors)
        _write_columns(path / f"{NAME_VECTORS}.csv", {"class": dataset.class_names, **vectors})
    settings = Settings(
        class_order=dataset.class_names,
        validation_classes=validation_names(dataset),
        encoder=dataset.encoder,
        feature_names=dataset.feature_names or (),
        class_column=key,
        scaled=bool(table and table.scaled),
        fill_blanks=bool(table and table.fill_blanks),
        prompt=dataset.prompt,
    )
    text = json.dumps(dataclasses.asdict(settings), indent=1, ensure_ascii=False)
    (path / SETTINGS_FILE).write_text(text + "\n", encoding="utf-8")


def _numbered(prefix: str, matrix: Num[np.ndarray, "rows columns"]) -> dict[str, list[object]]:
    return {f"{prefix}{n}": list(column) for n, column in enumerate(matrix.T, 1)}


def _write_columns(path: Path, columns: dict[str, Iterable[object]]) -> None:
    write_csv(path, itertools.chain([list(columns)], zip(*columns.values(), strict=True)))
