"""The review page's corrections of features, which name each sample by its file and its id."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zsl_jax.data.io.reader import SampleFile
from zsl_jax.data.names import some_of
from zsl_jax.data.samples import Samples
from zsl_jax.errors import ZslError


def features_by_id(path: Path, rows: Samples, files: Mapping[str, SampleFile]) -> Samples:
    """The contents of `rows` are the keys of `files`."""
    wanted = list(zip(rows.contents, rows.ids or (), strict=True))
    found, keys, encoders = collections.defaultdict(list), set(wanted), set()
    for source, file in files.items():
        for batch in file.batches():
            if batch.kind != "features":
                raise ZslError(f"{path}: {source} holds {batch.kind}s, and no features.")
            encoders.add(batch.encoder)
            for name, row in zip(batch.ids or (), batch.contents, strict=True):
                if (source, name.strip()) in keys:
                    found[source, name.strip()].append(row.copy())
    for source, name in wanted:
        if len(found[source, name]) != 1:
            raise ZslError(
                f"{path}: {source} has {len(found[source, name])} samples with the id "
                f"{name!r}, and must have one. Give each sample its own id, and predict again."
            )
    features = [found[key][0] for key in wanted]
    if len(encoders - {None}) > 1 or len(set(map(len, features))) > 1:
        raise ZslError(f"{path}: the features of {some_of(list(files))} are not of one kind.")
    encoder = next(filter(None, encoders), None)
    return dataclasses.replace(rows, kind="features", contents=np.stack(features), encoder=encoder)
