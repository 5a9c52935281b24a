"""How a sentence model's authors meant it to be run, from the files that come with it."""

import re
from typing import NamedTuple

from zsl_jax.encoders.hub import ModelFiles

# Phones and editors curl quotes as one types, and the vocabulary has other tokens for those.
STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
STEPS = (
    "Straighten curly quotes, put the prompt before the text, pool the tokens' last hidden states, "
    "and scale to length 1. A text over the model's limit is the mean of its pieces."
)
MODULES_FILE = "modules.json"
_POOLING_FILE = "1_Pooling/config.json"
_POOLING_MODES = {"mean_tokens": "mean", "cls_token": "cls"}
# E5 and its descendants state their prompt only in their model card.
_PROMPT_IN_CARD = re.compile(r'should start with "(query: )"')
# These count their positions from 2, after the padding's.
_LIKE_ROBERTA = ("roberta", "xlm-roberta", "camembert", "mpnet")


class SentenceSettings(NamedTuple):
    """The defaults are those of all-MiniLM-L6-v2, whose ONNX copy states none."""

    # "mean" or "cls"; None where it takes more, which only sentence-transformers does.
    pooling: str | None = "mean"
    prompt: str = ""
    max_tokens: int = 256
    first_position: int = 0


def read_sentence_settings(files: ModelFiles) -> SentenceSettings:
    try:
        config, own = files.settings("config.json"), files.settings("sentence_bert_config.json")
        first_position = 2 * (config.get("model_type") in _LIKE_ROBERTA)
        limits = [
            config.get("max_position_embeddings", 1 << 20) - first_position,
            files.settings("tokenizer_config.json").get("model_max_length", 1 << 20),
            8192 if files.has(MODULES_FILE) else SentenceSettings().max_tokens,
        ]
        return SentenceSettings(
            None if own.get("do_lower_case") else _pooling(files),
            _prompt(files),
            int(own.get("max_seq_length") or min(limits)),
            first_position,
        )
    except (AttributeError, LookupError, TypeError) as error:
        raise files.refusal(f"its settings are malformed: {error!r}") from error


def states_pooling(files: ModelFiles) -> bool:
    return files.has(MODULES_FILE) or files.has(_POOLING_FILE)


def _pooling(files: ModelFiles) -> str | None:
    paths = {one["type"].rpartition(".")[2]: one["path"] for one in files.settings(MODULES_FILE)}
    if paths.get("Transformer") or paths.keys() - {"Transformer", "Pooling", "Normalize"}:
        return None
    config = files.settings(f"{paths['Pooling']}/config.json" if paths else _POOLING_FILE)
    # Older files have a flag for each mode.
    flagged = [key[13:] for key in config if key.startswith("pooling_mode_") and config[key]]
    mode = config.get("pooling_mode") or "+".join(_POOLING_MODES.get(key, key) for key in flagged)
    is_plain = (mode or "mean") in _POOLING_MODES.values() and config.get("include_prompt", True)
    return (mode or "mean") if is_plain else None


def _prompt(files: ModelFiles) -> str:
    """Texts and class names are compared as equals, so both get the same one."""
    config = files.settings("config_sentence_transformers.json")
    prompts = {name.lower(): prompt for name, prompt in (config.get("prompts") or {}).items()}
    for name in (config.get("default_prompt_name") or "", "classification", "query"):
        if prompt := prompts.get(name.lower()):
            return prompt
    card = files.get("README.md").read_text("utf-8", "replace") if files.has("README.md") else ""
    return found[1] if (found := _PROMPT_IN_CARD.search(card)) else ""
