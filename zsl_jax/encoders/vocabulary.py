"""A model's tokenizer without its network, and how much of a text it doesn't know."""

import functools
from typing import Any

from zsl_jax.encoders.extras import import_extra
from zsl_jax.encoders.hub import ModelFiles

TOKENIZER_FILE = "tokenizer.json"
_SENTENCEPIECE_FILE = "spiece.model"
_UNKNOWN = ("[UNK]", "<unk>")


class Vocabulary:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files

    @functools.cached_property
    def tokenizer(self) -> Any:
        path = self._files.get(TOKENIZER_FILE)
        try:
            tokenizer = import_extra("tokenizers").Tokenizer.from_file(str(path))
        except Exception as error:  # Its errors have no narrower base.
            raise self._files.refusal(error) from error
        # The file may ask for padding and for a cut.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def unknown_share(self, text: str) -> float:
        """By characters, since one unknown token may stand for a whole phrase."""
        text = text.encode(errors="ignore").decode()
        if self._files.has(TOKENIZER_FILE):
            tokens = self.tokenizer.encode(text, add_special_tokens=False)
            unknown = [self.tokenizer.token_to_id(mark) for mark in _UNKNOWN]
            spans = zip(tokens.ids, tokens.offsets, strict=True)
            lost = sum(end - start for token, (start, end) in spans if token in unknown)
        elif self._files.has(_SENTENCEPIECE_FILE):
            model = self._sentencepiece
            pieces = model.encode(text.lower(), out_type=str)
            lost = sum(len(piece) for piece in pieces if model.piece_to_id(piece) == model.unk_id())
        else:
            return 0.0
        return lost / max(len(text), 1)

    @functools.cached_property
    def _sentencepiece(self) -> Any:
        path = self._files.get(_SENTENCEPIECE_FILE)
        try:
            return import_extra("sentencepiece").SentencePieceProcessor(model_file=str(path))
        except (OSError, RuntimeError) as error:
            raise self._files.refusal(error) from error
