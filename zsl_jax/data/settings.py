"""How to read data: the keywords of `load`, `predict` and `teach`, which are flags too."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from zsl_jax.data.names import tidy
from zsl_jax.data.tables.records import as_path
from zsl_jax.errors import ZslError, argument
from zsl_jax.files import PathLike

FILES = ("features", "classes", "class_names", "word_vectors", "name_vectors", "labels")


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """A table may be a DataFrame, and a list be given as `"A,B"` or `"@FILE"`.

    Args:
        features: Another `.mat` for a benchmark folder, or another `.npy` for a table folder.
        classes: A list of names, a table, JSON, a `.mat` or a bare matrix. Matched by name.
        class_names: A list of the names of that matrix's rows, or of classes for `word_vectors`.
        word_vectors: A GloVe or word2vec text file, to describe each class by its name's words.
        name_vectors: A class table of the names' vectors, in the features' own space.
        model: The encoder of photographs or texts: its name on the hub, or a local copy. A list
            of those is used side by side.
        prompt: The sentence that a class's name is put in, at `{name}`; or a list, with one for
            each model that reads names, which is kept as the lines of one string.
        weights: A local copy of the encoder that made the features, or of a run's.
        unseen: Classes to hold out of training.
        class_column: The header of the class names in tables, where that isn't `class`.
        ignore_columns: Columns of the class table to leave out.
        fill_blanks: Fill empty cells of the class table with the seen classes' mean.
        labels: A table of file names and classes, for a folder of photographs or text files.
        text_column: The header of the texts, or several whose cells are joined.
        id_column: The header of the samples' ids, or of the files' names in `labels`.
        charset: The character set of files that are not in Unicode, such as "cp1251".
    """

    features: Path | None = None
    classes: Path | None = None
    class_names: Path | None = None
    word_vectors: Path | None = None
    name_vectors: Path | None = None
    model: PathLike | Sequence[PathLike] | None = None
    prompt: str | None = None
    weights: PathLike | Sequence[PathLike] | None = None
    unseen: str | Iterable[str] | None = None
    class_column: str | None = None
    ignore_columns: str | Iterable[str] | None = None
    fill_blanks: bool = False
    labels: Path | None = None
    text_column: Sequence[str] = ()
    id_column: str | None = None
    charset: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in FILES:
                is_given = hasattr(value, "columns") or value
                object.__setattr__(self, name, as_path(value) if is_given else None)
            elif name == "prompt" and not isinstance(value, str | None):
                object.__setattr__(self, name, "\n".join(value) or None)
            elif name in ("unseen", "ignore_columns") and not isinstance(value, str | None):
                object.__setattr__(self, name, [tidy(item) for item in value])
        texts = [self.text_column] if isinstance(self.text_column, str) else self.text_column
        object.__setattr__(self, "text_column", list(texts or ()))
        try:
            "".encode(self.charset or "utf-8")
        except LookupError:
            raise ZslError(
                f"{argument('--charset')}: there is no character set {self.charset!r}. Give one "
                "such as cp1250, cp1251, cp1252, gbk, shift_jis or utf-16."
            ) from None

    @property
    def files(self) -> list[Path]:
        return [getattr(self, name) for name in FILES if getattr(self, name)]

    @property
    def describer(self) -> Path | None:
        """The file that describes the classes, in place of the data's own."""
        return self.word_vectors or self.classes or self.class_names

    def inside(self, folder: Path | None) -> "DataSettings":
        """A file that isn't in the working directory may be meant as one of the folder's."""
        moved = {
            name: folder / file
            for name, file in vars(self).items()
            if folder and name in FILES and file and not file.exists() and (folder / file).exists()
        }
        return dataclasses.replace(self, **moved)
