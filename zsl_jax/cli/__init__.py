"""The `zsl` command. It parses, calls the public API and prints; JAX is imported inside commands."""

from zsl_jax.cli.app import main

__all__ = ["main"]
