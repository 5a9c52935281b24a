"""Prints the seconds that a run's model takes for a service's calls. Any release can run it."""

import sys
import time

import numpy as np

import zsl_jax

if __name__ == "__main__":
    model = zsl_jax.load_model(sys.argv[1])
    features = np.random.default_rng(0).standard_normal((100, model.feature_count), np.float32)
    started = time.perf_counter()
    for size in range(1, 101):
        only = model.class_names[: 10 + size % 7] if size % 3 == 0 else None
        model.predict(features[:size], top=1 + size % 5, only=only)
    print(time.perf_counter() - started)
