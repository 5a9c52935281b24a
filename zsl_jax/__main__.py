"""`python -m zsl_jax` is `zsl`."""

from zsl_jax.cli import main

main()
