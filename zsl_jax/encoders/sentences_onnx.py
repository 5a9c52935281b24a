"""A sentence model in ONNX form, which needs no PyTorch."""

import functools
import hashlib
import math
import mmap
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from jaxtyping import Float32

from zsl_jax.encoders.encoder import Modality, unit_length
from zsl_jax.encoders.extras import import_extra, require_extra
from zsl_jax.encoders.hub import ModelFiles, file_sha256
from zsl_jax.encoders.identity import Identity
from zsl_jax.encoders.pieces import Piece, mean_of_pieces
from zsl_jax.encoders.sentence_settings import STEPS, STRAIGHT_QUOTES, SentenceSettings
from zsl_jax.encoders.vocabulary import TOKENIZER_FILE, Vocabulary

NETWORK_FILE = "onnx/model.onnx"
_STATES = ("last_hidden_state", "token_embeddings")


class OnnxSentences:
    modality: Modality = "text"
    batch_size = 1024

    def __init__(self, files: ModelFiles, identity: Identity, settings: SentenceSettings) -> None:
        require_extra("embed", "tokenizers", "onnxruntime")
        self._files, self._settings = files, settings
        self.vocabulary, self.text_side = Vocabulary(files), self
        hashed = hashlib.sha256(files.get(TOKENIZER_FILE).read_bytes())
        with files.get(NETWORK_FILE).open("rb") as file:
            hashlib.file_digest(file, lambda: hashed)
        if identity.version > 1:
            for name in _external_weights(files):
                hashed.update(file_sha256(files.get(name)).encode())
            # The usual settings add nothing, so vectors that agree with version 1 keep its digest.
            if settings != SentenceSettings():
                hashed.update(repr(tuple(settings)).encode())
        self.identity = str(identity.with_digest(hashed))

    @property
    def recipe(self) -> dict[str, Any]:
        files = {"library": "onnxruntime", "network": NETWORK_FILE, "tokenizer": TOKENIZER_FILE}
        return {**files, **self._settings._asdict(), "steps": STEPS}

    def read(self, text: str) -> list[Piece]:
        """Token ids. A long text goes in even pieces, each with the prompt and the marks."""
        tokenizer, (head, tail, prompt_length) = self.vocabulary.tokenizer, self._marks
        prompted = self._settings.prompt + text.translate(STRAIGHT_QUOTES)
        ids = tokenizer.encode(prompted, add_special_tokens=False).ids
        head, body = head + ids[:prompt_length], ids[prompt_length:]
        room = max(self._settings.max_tokens - len(head) - len(tail), 1)
        count = math.ceil(len(body) / room)
        bodies = [part.tolist() for part in np.array_split(body, count)] if count > 1 else [body]
        return [(len(piece), piece) for piece in (head + part + tail for part in bodies)]

    def encode(self, batch: Sequence[list[Piece]]) -> Float32[np.ndarray, "texts width"]:
        """Each thread takes its own groups of texts, small enough for its core's cache."""
        asked = os.environ.get("OMP_NUM_THREADS", "")  # as PyTorch does
        pooled = functools.partial(self._pooled, self._session)
        with ThreadPoolExecutor((asked.isdecimal() and int(asked)) or os.cpu_count()) as pool:
            return unit_length(mean_of_pieces(batch, pooled, tokens_at_once=256, mapping=pool.map))

    def _pooled(self, session: Any, pieces: list[list[int]]) -> Float32[np.ndarray, "pieces width"]:
        ids = np.array(pieces, np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1] + self._settings.first_position,
        }
        wanted = {given.name for given in session.get_inputs()}
        outputs = [output.name for output in session.get_outputs() if output.name in _STATES]
        if not outputs or wanted - inputs.keys():
            raise self._files.refusal(
                f"{NETWORK_FILE} must take no more than {', '.join(inputs)}, and give {_STATES[0]}"
            )
        try:
            [states] = session.run(outputs[:1], {name: inputs[name] for name in wanted})
        except Exception as error:  # onnxruntime's errors have no narrower base.
            raise self._files.refusal(error) from error
        states = states.astype(np.float32, copy=False)
        return states[:, 0] if self._settings.pooling == "cls" else states.mean(axis=1)

    @functools.cached_property
    def _marks(self) -> tuple[list[int], list[int], int]:
        """The tokens before and after a text, and how many the prompt has."""
        tokenizer = self.vocabulary.tokenizer
        probe = tokenizer.encode("a")
        own = [place for place, text in enumerate(probe.sequence_ids) if text is not None]
        prompt = tokenizer.encode(self._settings.prompt.rstrip(), add_special_tokens=False)
        return probe.ids[: own[0]], probe.ids[own[-1] + 1 :], len(prompt)

    @functools.cached_property
    def _session(self) -> Any:
        runtime = import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # Fatal only: errors are raised as well as logged.
        options.intra_op_num_threads = 1
        try:
            return runtime.InferenceSession(
                self._files.get(NETWORK_FILE), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise self._files.refusal(error) from error


def _external_weights(files: ModelFiles) -> list[str]:
    """The files beside the graph that it names. Over 2 GB, ONNX must keep its weights there."""
    beside = [name for name in files.names_in("onnx") if not name.endswith((".onnx", ".json"))]
    if not beside or not files.get(NETWORK_FILE).stat().st_size:
        return []
    with (
        files.get(NETWORK_FILE).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph,
    ):
        return [name for name in beside if graph.find(PurePosixPath(name).name.encode()) >= 0]
