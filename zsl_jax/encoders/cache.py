"""Vectors that were computed before, in a SQLite file. Whatever goes wrong costs only time."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import platformdirs

from zsl_jax.errors import ZslError

# Raise the number when the same sample and encoder come to give another vector.
_FILE = "features-1.sqlite"
_DEFAULT_LIMIT_MB = 2000
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cache_file() -> Path:
    folder = os.environ.get("ZSL_FEATURE_CACHE") or platformdirs.user_cache_path("zsl_jax")
    return Path(folder, _FILE).expanduser()


def limit_in_bytes() -> float:
    given = os.environ.get("ZSL_FEATURE_CACHE_MB") or str(_DEFAULT_LIMIT_MB)
    if not given.isdecimal():
        raise ZslError(f"ZSL_FEATURE_CACHE_MB is {given!r}. Give a whole number of megabytes.")
    return int(given) * 1e6


def count_vectors() -> int:
    with _ignoring_faults(), _connect() as database:
        return database.execute("SELECT count(*) FROM vectors").fetchone()[0]
    return 0


def clear() -> None:
    try:
        cache_file().unlink(missing_ok=True)
    except OSError as error:
        raise ZslError(f"Cannot delete {cache_file()}: {error.strerror}.") from error


def fetch(keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
    """The vectors of those keys that the cache has."""
    found = {}
    query = "SELECT CAST(vector AS BLOB), CAST(checksum AS INTEGER) FROM vectors WHERE key = ?"
    with _ignoring_faults(), _connect() as database:
        for key in keys:
            for vector, checksum in database.execute(query, (key,)):
                # SQLite notices damage to its structure, but not to what it holds.
                if vector and zlib.crc32(key + vector) == checksum:
                    found[key] = np.frombuffer(vector, "<f4")
    return found


def store(vectors: Mapping[bytes, np.ndarray]) -> None:
    raw = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
    with _ignoring_faults(), _connect() as database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector, checksum)")
        database.executemany(
            "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)",
            [(key, vector, zlib.crc32(key + vector)) for key, vector in raw.items()],
        )
        database.commit()
        _keep_within_limit(database)


def _keep_within_limit(database: sqlite3.Connection) -> None:
    """Past the limit, drops the oldest vectors, to three quarters of it so that this is rare."""
    size, limit = cache_file().stat().st_size, limit_in_bytes()
    if size > limit:
        kept = int(count_vectors() * 0.75 * limit / size)
        newest = "SELECT rowid FROM vectors ORDER BY rowid DESC LIMIT ?"
        database.execute(f"DELETE FROM vectors WHERE rowid NOT IN ({newest})", (kept,))
        database.commit()
        database.execute("VACUUM")


def _connect() -> contextlib.AbstractContextManager[sqlite3.Connection]:
    """A connection for each call, so that any thread may call and nothing stays locked."""
    cache_file().parent.mkdir(parents=True, exist_ok=True)
    return contextlib.closing(sqlite3.connect(cache_file(), timeout=30))


@contextlib.contextmanager
def _ignoring_faults() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError) as error:
        # A damaged schema can't even be quoted in the error. A busy or full cache is left alone.
        if (
            isinstance(error, UnicodeError)
            or getattr(error, "sqlite_errorcode", 0) & 255 in _DAMAGE
        ):
            with contextlib.suppress(OSError):
                cache_file().unlink()
