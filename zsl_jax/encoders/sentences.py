"""A BERT-like sentence encoder in ONNX form, for texts of any length."""

import functools
import hashlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float32, Int

from zsl_jax.data.names import some_of
from zsl_jax.encoders.encoder import Encoder, Modality, identify
from zsl_jax.encoders.extras import import_extra, require_extra
from zsl_jax.encoders.hub import ModelFiles
from zsl_jax.errors import argument, warn

NETWORK_FILE = "onnx/model.onnx"
# With its two marks a piece has 256 tokens, where sentence-transformers cuts this model's input.
PIECE_TOKENS = 254
_TOKENS_AT_ONCE = 1024
_MOST_UNKNOWN_SHARE = 0.2
_TEXTS_TO_JUDGE = 2000
# Phones and editors curl quotes as one types, and the vocabulary has other tokens for those.
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")

Tokens = Int[np.ndarray, " _tokens"]


class SentenceEncoder:
    """A model with `tokenizer.json` and `onnx/model.onnx`."""

    modality: Modality = "text"
    batch_size = 512

    def __init__(self, files: ModelFiles) -> None:
        require_extra("embed", "tokenizers", "onnxruntime")
        self._files = files
        self._vocabulary, self._network = files.get("tokenizer.json"), files.get(NETWORK_FILE)
        hashed = hashlib.sha256(self._vocabulary.read_bytes() + self._network.read_bytes())
        self.identity = identify(files.source, hashed)

    @property
    def text_side(self) -> "SentenceEncoder":
        return self

    def read(self, text: str) -> Tokens:
        whole = self._tokenizer.encode(text.translate(_STRAIGHT_QUOTES), add_special_tokens=False)
        return np.array(whole.ids, dtype=np.int64)

    def is_foreign(self, text: str) -> bool:
        """Whether much of the text is outside the vocabulary."""
        tokens = self.read(text.encode(errors="ignore").decode())
        unknown = np.count_nonzero(tokens == self._tokenizer.token_to_id("[UNK]"))
        return bool(unknown > _MOST_UNKNOWN_SHARE * len(tokens))

    def encode(self, batch: Sequence[Tokens]) -> Float32[np.ndarray, "texts width"]:
        """The mean state of all tokens, at unit length. A long text goes in even pieces."""
        pieces = [
            (len(piece), row, piece)
            for row, tokens in enumerate(batch)
            for piece in np.array_split(tokens, math.ceil(len(tokens) / PIECE_TOKENS) or 1)
        ]
        sums: list[list[np.ndarray]] = [[] for _ in batch]
        # Pieces of one length need no padding, so no text's vector depends on the others.
        pieces.sort(key=lambda piece: -piece[0])
        for length, group in itertools.groupby(pieces, key=lambda piece: piece[0]):
            while alike := list(itertools.islice(group, _TOKENS_AT_ONCE // (length + 2))):
                _, rows, tokens = zip(*alike, strict=True)
                for row, states in zip(rows, self._states(np.stack(tokens)), strict=True):
                    sums[row].append(states.sum(axis=0))
        totals = (np.sum(parts, axis=0) for parts in sums)
        return np.stack([total / np.linalg.norm(total) for total in totals])

    def _states(
        self, pieces: Int[np.ndarray, "pieces tokens"]
    ) -> Float32[np.ndarray, "pieces tokens+2 width"]:
        marks = self._tokenizer.encode("").ids
        ids = np.pad(pieces, [(0, 0), (1, 1)], constant_values=[(0, 0), marks])
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        wanted = {given.name: inputs[given.name] for given in self._session.get_inputs()}
        return self._session.run(["last_hidden_state"], wanted)[0]

    @functools.cached_property
    def _tokenizer(self) -> Any:
        try:
            tokenizer = import_extra("tokenizers").Tokenizer.from_file(str(self._vocabulary))
        except Exception as error:  # Its errors have no narrower base.
            raise self._files.refusal(error) from error
        # The tokenizer's file asks for padding and for a cut at 128 tokens.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if len(tokenizer.encode("").ids) != 2:
            raise self._files.refusal("it must put one mark at each end of a text")
        return tokenizer

    @functools.cached_property
    def _session(self) -> Any:
        runtime = import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # Fatal only: errors are raised as well as logged.
        # On a busy machine, threads that spin while they wait starve the one that works.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            session = runtime.InferenceSession(
                self._network, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Nor have onnxruntime's.
            raise self._files.refusal(error) from error
        if "last_hidden_state" not in [output.name for output in session.get_outputs()]:
            raise self._files.refusal("it must have the output last_hidden_state")
        return session


def warn_of_foreign_texts(encoder: Encoder, texts: Sequence[str], where: object) -> None:
    if not isinstance(encoder, SentenceEncoder):
        return
    spread = texts[:: len(texts) // _TEXTS_TO_JUDGE + 1]
    if foreign := [text[:30] for text in spread if encoder.is_foreign(text)]:
        warn(
            f"{where}: some texts are largely outside the encoder's vocabulary, such as "
            f"{some_of(foreign[:3])}. Translate them, or choose a {argument('--model')} that "
            "knows their language."
        )
