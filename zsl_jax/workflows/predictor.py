"""A model with its encoder, which stay loaded between calls: for a service or a notebook."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float32

from zsl_jax.encoders.samples import Encoded, encode_samples
from zsl_jax.errors import ZslError
from zsl_jax.files import PathLike
from zsl_jax.model import Model, Prediction
from zsl_jax.runs.run import Run, load_model
from zsl_jax.workflows.embedding import OwnEncoder
from zsl_jax.workflows.inputs import raw_samples
from zsl_jax.workflows.new_classes import ClassOptions, read_new_classes

_TRIAL_SAMPLES = {"image": np.zeros((32, 32, 3), np.uint8), "text": "ready"}


class Predictor:
    """Predicts images or texts, one or many. Once it is made, it needs no network and no cache.

    `run` is a run folder, a `Run` or a `Model`. `classes` is a file of classes to add, and
    `weights` a local copy of the encoder.
    """

    def __init__(
        self,
        run: Model | Run | PathLike,
        *,
        seed: int | None = None,
        classes: PathLike | None = None,
        weights: PathLike | None = None,
    ) -> None:
        model = chosen_model(run, seed)
        self.encoder = OwnEncoder(model.encoder, weights)
        self.model = read_new_classes(model, self.encoder, ClassOptions(classes)).added_to(model)
        if self.encoder.is_ours:
            # This loads the network and compiles the model, so that no later call waits for that.
            self.predict(_TRIAL_SAMPLES[self.encoder.open().modality])

    def __repr__(self) -> str:
        return f"<Predictor of {self.model!r}>"

    def features(self, samples: Any) -> Float32[np.ndarray, "samples features"]:
        """A row for each sample, for the methods of `model`."""
        given = raw_samples(samples, self.model, self.encoder)
        if isinstance(given, list):
            return self._encoded(given, strict=True).features
        if len(given):
            raise ZslError("These are rows of numbers, not images or texts. Give them to `model`.")
        return given

    def predict(
        self,
        samples: Any,
        *,
        top: int = 1,
        only: str | Sequence[str] | None = None,
        reject: float | None = None,
    ) -> Prediction:
        """As `Model.predict`, with a row for each sample, even where just one is given.

        An image is a path, a file's bytes, an open file, a PIL image or a uint8 array. One that
        can't be read is a `ZslError`; with `reject`, it gets "" and NaN, and a warning.
        """
        given = raw_samples(samples, self.model, self.encoder)
        if not isinstance(given, list):
            return self.model.predict(given, top=top, only=only, reject=reject)
        features, readable = self._encoded(given, strict=reject is None)
        rows = features.reshape(-1, self.model.feature_count)
        found = self.model.predict(rows, top=top, only=only, reject=reject)
        # The blank row, which comes last, stands for every unreadable sample.
        places = np.where(readable, readable.cumsum() - 1, -1)
        blanks = ("", np.nan, False, np.nan)
        return Prediction(
            *(
                np.concatenate([part, np.full((1, *part.shape[1:]), blank, part.dtype)])[places]
                for part, blank in zip(found, blanks, strict=True)
            )
        )

    def _encoded(self, samples: list[Any], *, strict: bool) -> Encoded:
        return encode_samples(self.encoder.open(), samples, cache=False, strict=strict)


def chosen_model(run: Model | Run | PathLike, seed: int | None) -> Model:
    if not isinstance(run, Model):
        return run.model(seed) if isinstance(run, Run) else load_model(run, seed)
    if seed not in (None, run.seed):
        raise ZslError(f"This model is that of seed {run.seed}. For seed {seed}, give the run.")
    return run
