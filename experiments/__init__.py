"""Measurements that the manual quotes. Run them from a clone, as `python -m experiments.NAME`."""
