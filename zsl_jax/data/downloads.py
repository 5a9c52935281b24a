"""The official features and splits of Xian et al. 2018, fetched once into a cache."""

import logging
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs

from zsl_jax.data.formats.benchmark import FEATURES_FILE, SPLITS_FILE
from zsl_jax.data.limits import check_declared
from zsl_jax.errors import ZslError, argument, did_you_mean

_HOST = "http://datasets.d2.mpi-inf.mpg.de/xian"
BENCHMARKS = dict.fromkeys(["AWA1", "AWA2", "CUB", "SUN", "APY"], f"{_HOST}/xlsa17.zip")
BENCHMARKS["FLO"] = f"{_HOST}/cvpr18xian.zip"

Progress = Callable[[int, int], None]


def cache_folder() -> Path:
    return Path(os.environ.get("ZSL_DATA_DIR") or platformdirs.user_cache_path("zsl_jax") / "data")


def benchmark_folder(name: str) -> Path | None:
    """Where the benchmark of this name is kept, whether or not it has been fetched."""
    return cache_folder() / name.upper() if name.upper() in BENCHMARKS else None


def download(name: str, url: str | None = None, progress: Progress | None = None) -> Path:
    """Fetch a benchmark unless it is here, and give its folder. Then `load(name)` reads it.

    `url` is a mirror's address for the archive. `progress` is told the bytes so far and in all.
    """
    folder = benchmark_folder(name)
    if folder is None:
        raise ZslError(
            f"There is no benchmark {name!r}.{did_you_mean(name, BENCHMARKS)} "
            f"The benchmarks are {', '.join(BENCHMARKS)}."
        )
    if folder.exists():
        return folder
    url = url or BENCHMARKS[folder.name]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unpacked = Path(scratch) / folder.name
            _unpack(_fetch(url, progress), url, unpacked)
            unpacked.rename(folder)  # so that a folder which exists is whole
    except OSError as error:
        raise ZslError(
            f"Can't write to {folder.parent} ({error.strerror}). Choose another with ZSL_DATA_DIR."
        ) from error
    return folder


def _fetch(url: str, progress: Progress | None) -> Path:
    import pooch  # slow to import, and needed here alone

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=progress and _Bar(progress), chunk_size=2**18)
    try:
        return Path(pooch.retrieve(url, None, path=cache_folder(), downloader=downloader))
    except (OSError, ValueError) as error:
        raise ZslError(
            f"Can't download {url} ({error}). Check the connection and the free space, or give a "
            f"mirror of the archive with {argument('--url')}."
        ) from error


def _unpack(archive_path: Path, url: str, folder: Path) -> None:
    """Copy out two files under names of our own, so the archive can't choose where they go."""
    folder.mkdir()
    try:
        with zipfile.ZipFile(archive_path) as archive:
            for name in (SPLITS_FILE, FEATURES_FILE):
                member = _member(archive, url, f"{folder.name}/{name}")
                check_declared(archive_path, name, (member.file_size // 1024, 1024), item_bytes=1)
                with archive.open(member) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive_path.unlink()  # or the next try would find it in the cache
        raise ZslError(
            f"What {url} sent is damaged, or is not a zip archive ({error}). Try again, or give "
            f"a mirror with {argument('--url')}."
        ) from error


def _member(archive: zipfile.ZipFile, url: str, ending: str) -> zipfile.ZipInfo:
    for member in archive.infolist():
        if f"/{member.filename}".lower().endswith(f"/{ending.lower()}"):
            return member
    raise ZslError(
        f"{url} has no {ending}. Give the address of an archive that has with {argument('--url')}."
    )


class _Bar:
    """The progress bar that pooch expects, which reports to a function."""

    def __init__(self, report: Progress) -> None:
        self.report, self.done, self.total = report, 0, 0

    def update(self, size: int) -> None:
        self.done += size
        self.report(min(self.done, self.total or self.done), self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
