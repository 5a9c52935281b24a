"""The `zsl` command. It parses, calls the public API and prints; commands import JAX late."""

from zsl_jax.cli.app import main

__all__ = ["main"]
