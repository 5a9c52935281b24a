"""Vectors that were computed before, in a SQLite file. Whatever goes wrong costs only time."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import platformdirs

# Raise the number when the same sample and encoder come to give another vector.
_FILE = "features-1.sqlite"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cache_file() -> Path:
    folder = os.environ.get("ZSL_FEATURE_CACHE") or platformdirs.user_cache_path("zsl_jax")
    return Path(folder, _FILE).expanduser()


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


def _connect() -> contextlib.AbstractContextManager[sqlite3.Connection]:
    """A connection for each call, so that any thread may call and nothing stays locked."""
    cache_file().parent.mkdir(parents=True, exist_ok=True)
    return contextlib.closing(sqlite3.connect(cache_file()))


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
