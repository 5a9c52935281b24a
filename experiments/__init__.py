"""Measurements that the manual quotes. Run them from a clone, as `python -m experiments.NAME`."""

from pathlib import Path

# The papers' experiments are installed with the package, and answer to this name too.
__path__.append(str(Path(__file__).parents[1] / "zsl_jax" / "experiments"))
