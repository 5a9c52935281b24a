"""Arrays of `.npy` and `.npz` files: sizes are checked first, and nothing is unpickled."""

import contextlib
import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from zsl_jax.data.faults import missing_key, reading
from zsl_jax.data.io.reader import Request, SampleFile
from zsl_jax.data.limits import check_declared
from zsl_jax.data.samples import Samples
from zsl_jax.errors import ZslError


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def map_npy(path: Path) -> np.memmap:
    with reading(path, "a .npy file"):
        with path.open("rb") as file:
            _read_header(file, path, "the array", path.stat().st_size)
        return np.load(path, mmap_mode="r", allow_pickle=False)


class Archive:
    """An `.npz` file. It is open only while an array is being read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as archive:
            self.keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def header(self, key: str) -> Header:
        with self._member(key) as (_, header):
            return header

    def read(self, key: str) -> np.ndarray:
        with self._member(key) as (file, header):
            check_declared(self.path, repr(key), header.shape, header.dtype.itemsize)
            file.seek(0)
            return npy_format.read_array(file, allow_pickle=False)

    def optional(self, key: str) -> np.ndarray | None:
        return self.read(key) if key in self.keys else None

    def text(self, key: str) -> str | None:
        if key not in self.keys:
            return None
        array = self.read(key)
        if array.size != 1 or array.dtype.kind not in "US":
            raise ZslError(f"{self.path}: {key!r} must be one string. Save it as one.")
        return array.astype(str).item() or None

    def batches(self, key: str, size: int) -> Iterator[np.ndarray]:
        """The array's rows, with no more than one batch in memory."""
        with self._member(key) as (file, (shape, fortran_order, dtype)):
            if fortran_order:  # rows are scattered over the whole array, so it goes to disk first
                with tempfile.TemporaryFile() as spool:
                    shutil.copyfileobj(file, spool)
                    spool.flush()
                    for start in range(0, shape[0], size):
                        whole = np.memmap(spool, dtype, "r", shape=shape, order="F")
                        yield np.array(whole[start : start + size])
                return
            for start in range(0, shape[0], size):
                part = (min(size, shape[0] - start), *shape[1:])
                data = bytearray(file.read(math.prod(part) * dtype.itemsize))
                yield np.frombuffer(data, dtype).reshape(part)

    @contextlib.contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        with reading(self.path, "an .npz file"), zipfile.ZipFile(self.path) as archive:
            yield archive

    @contextlib.contextmanager
    def _member(self, key: str) -> Iterator[tuple[IO[bytes], Header]]:
        if key not in self.keys:
            raise missing_key(self.path, key, self.keys)
        with self._open() as archive, archive.open(f"{key}.npy") as file:
            size = archive.getinfo(f"{key}.npy").file_size
            yield file, _read_header(file, self.path, repr(key), size)


def _read_header(file: IO[bytes], path: Path, what: str, size: int) -> Header:
    is_first_version = npy_format.read_magic(file) == (1, 0)
    read = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    header = Header(*read(file))
    if header.dtype.hasobject:
        raise ZslError(
            f"{path}: {what} holds Python objects, which need pickle, and a pickle can run any "
            "code. Save it as numbers or as text: np.asarray(names, dtype=str)."
        )
    check_declared(path, what, header.shape, header.dtype.itemsize, in_memory=False)
    if math.prod(header.shape) * header.dtype.itemsize > size - file.tell():
        raise ZslError(
            f"{path} is damaged: {what} is declared with shape {header.shape}, but the file is "
            "cut short. Save or fetch it again."
        )
    return header


def open_npy(path: Path, request: Request) -> SampleFile:
    array = map_npy(path)
    return SampleFile.of(Samples("features", array[None] if array.ndim < 2 else array))
