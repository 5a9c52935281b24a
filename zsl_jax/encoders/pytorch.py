"""What the PyTorch back ends share: safetensors only, quiet loading, the device and precision."""

import contextlib
import hashlib
import importlib
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

from zsl_jax.encoders.extras import import_extra, silenced
from zsl_jax.encoders.hub import ModelFiles, file_sha256
from zsl_jax.encoders.identity import Identity
from zsl_jax.errors import ZslError

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
# Each is in the digest, so a change to this list would disown stored runs.
SETTINGS = (
    *("config.json", "preprocessor_config.json", "processor_config.json", _INDEX),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "spiece.model", "tokenizer.model"),
)
_PRECISIONS = ("auto", "float32", "bfloat16")
# Loading swaps process-wide hooks, and transformers' lazy imports are not safe across threads.
LOADING = threading.RLock()


def hash_files(files: ModelFiles, names: Iterable[str]) -> "hashlib._Hash":
    """Downloads them too."""
    listing = "".join(f"{name} {file_sha256(files.get(name))}\n" for name in names)
    return hashlib.sha256(listing.encode())


def weight_names(files: ModelFiles, folder: str = "") -> list[str]:
    """The files that transformers will read. Its settings could point it to a pickle."""
    inside = PurePosixPath(folder)
    names = [_WEIGHTS]
    if not files.has(str(inside / _WEIGHTS)):
        names = sorted(set(files.settings(str(inside / _INDEX)).get("weight_map", {}).values()))
    is_safe = names and all(name == f"{PurePosixPath(name).stem}.safetensors" for name in names)
    if not is_safe or "transformers_weights" in files.settings(str(inside / "config.json")):
        raise ZslError(
            f"{files.model}: its weights are not in {inside / _WEIGHTS}, or in shards of that "
            "form. .pth and .bin files are pickles, which can run code, and are never opened."
        )
    return [str(inside / name) for name in names]


@contextlib.contextmanager
def loading(files: ModelFiles) -> Iterator[None]:
    """With no log or bar of the libraries' own, and their errors as a refusal."""
    with LOADING:
        import_extra("huggingface_hub")
        logging = importlib.import_module("transformers.utils.logging")
        hook = logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
        try:
            with silenced("transformers"), silenced("sentence_transformers"):
                yield
        except Exception as error:  # A bad file comes out as almost any error.
            raise files.refusal(error) from error
        finally:
            logging.set_tqdm_hook(hook)


def asked_precision(identity: Identity) -> str:
    """Runs of version 1 were made in float32, and keep their very predictions."""
    asked = os.environ.get("ZSL_ENCODER_PRECISION") or "auto"
    if asked not in _PRECISIONS:
        raise ZslError(f"ZSL_ENCODER_PRECISION is {asked!r}. Use one of {', '.join(_PRECISIONS)}.")
    return "float32" if identity.version == 1 else asked


def placement(identity: Identity) -> dict[str, Any]:
    """The keywords of `Module.to`: a GPU if there is one, and bfloat16 where it is native."""
    import torch

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    precision = asked_precision(identity)
    if precision == "auto":
        if device.type == "cuda":
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:  # AMX implies it too. Plain AVX-512 only emulates it, which is slower than float32.
            is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        precision = "bfloat16" if is_native else "float32"
    return {"device": device, "dtype": getattr(torch, precision)}


def map_over_cores(network: Callable[[Any], Any], groups: Sequence[Any]) -> list[Any]:
    """Shares out PyTorch's threads among the groups, evenly.

    Threads that work on one group wait for each other after every operation, which halves their
    speed as soon as another program takes a core.
    """
    import torch

    threads = torch.get_num_threads()
    if (workers := math.gcd(threads, len(groups))) == 1:
        return list(map(network, groups))
    try:
        with ThreadPoolExecutor(workers, "", torch.set_num_threads, (threads // workers,)) as pool:
            return list(pool.map(network, groups))
    finally:
        torch.set_num_threads(threads)  # The last count is also that of every later thread.
