"""A BERT-like sentence encoder in ONNX form, for texts of any length."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int

from zsl_jax.contracts import Progress
from zsl_jax.encoders.hub import import_extra, model_file
from zsl_jax.errors import ZslError

# With its two marks a piece has 256 tokens, where sentence-transformers cuts this model's input.
PIECE_TOKENS = 254

Tokens = Int[np.ndarray, " tokens"]


class SentenceEncoder:
    """`model` is a hub repository or a folder, with `tokenizer.json` and `onnx/model.onnx`."""

    def __init__(self, model: str, progress: Progress) -> None:
        tokenizers, runtime = import_extra("tokenizers"), import_extra("onnxruntime")
        vocabulary = model_file(model, "tokenizer.json", progress)
        network = model_file(model, "onnx/model.onnx", progress)
        digest = hashlib.sha256(vocabulary.read_bytes() + network.read_bytes()).hexdigest()[:16]
        self.identity = f"{'file' if Path(model).is_dir() else model}@sha256:{digest}"
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
            self._session = runtime.InferenceSession(network, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no narrower base.
            raise ZslError(f"{model}: can't be loaded as a sentence encoder ({error}).") from error
        # The tokenizer's file asks for padding and for a cut at 128 tokens.
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._marks = self._tokenizer.encode("").ids
        outputs = [output.name for output in self._session.get_outputs()]
        if len(self._marks) != 2 or "last_hidden_state" not in outputs:
            raise ZslError(
                f"{model}: not a BERT-like sentence encoder, which puts one mark at each end of a "
                "text and has the output last_hidden_state."
            )

    def read(self, text: str) -> Tokens:
        whole = self._tokenizer.encode(text, add_special_tokens=False)
        return np.array(whole.ids, dtype=np.int64)

    def unknown_share(self, tokens: Tokens) -> float:
        return float(np.mean(tokens == self._tokenizer.token_to_id("[UNK]")))

    def encode(self, batch: Sequence[Tokens]) -> Float32[np.ndarray, "texts width"]:
        return np.stack([self._pooled(tokens) for tokens in batch])

    def _pooled(self, tokens: Tokens) -> Float32[np.ndarray, " width"]:
        """The mean state of all tokens, at unit length. A long text goes in even pieces."""
        pieces = np.array_split(tokens, math.ceil(len(tokens) / PIECE_TOKENS))
        total = np.sum([self._states(piece).sum(axis=0) for piece in pieces], axis=0)
        return total / np.linalg.norm(total)

    def _states(self, piece: Tokens) -> Float32[np.ndarray, "tokens+2 width"]:
        # One piece at a time has no padding to mask, and can't depend on the table's other rows.
        ids = np.array([[self._marks[0], *piece, self._marks[1]]], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        wanted = {given.name: inputs[given.name] for given in self._session.get_inputs()}
        return self._session.run(["last_hidden_state"], wanted)[0][0]
