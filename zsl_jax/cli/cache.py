"""`zsl cache`."""

from typing import Annotated

import typer


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached vectors.")] = False,
) -> None:
    """Show or clear the cache of encoded photographs and texts."""
    from zsl_jax.encoders import cache as vectors

    file, limit = vectors.cache_file(), vectors.limit_in_bytes()
    if clear:
        vectors.clear()
    count = vectors.count_vectors() if file.is_file() else 0
    size = file.stat().st_size if file.is_file() else 0
    typer.echo(f"{file}: {count:,} vectors, {size / 1e6:,.1f} MB of at most {limit / 1e6:,.0f}.")
