"""The papers' tables and figures. Run them as `python -m zsl_jax.experiments.NAME`."""
