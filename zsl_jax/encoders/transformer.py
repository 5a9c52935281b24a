"""SigLIP, CLIP, DINOv2 and their like, through `transformers`: safetensors only, no remote code."""

import functools
import hashlib
import importlib
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32
from PIL import Image

from zsl_jax.encoders.encoder import Modality, identify
from zsl_jax.encoders.extras import require_extra, silenced
from zsl_jax.encoders.hub import ModelFiles, file_sha256
from zsl_jax.errors import ZslError

# By the `model_type` of config.json. The features of the second kind are their class token.
_WITH_TEXT = ("siglip", "siglip2", "clip")
_IMAGES_ONLY = ("dinov2", "dinov2_with_registers", "vit", "deit")
FAMILIES = _WITH_TEXT + _IMAGES_ONLY

_INDEX = "model.safetensors.index.json"
# Each is in the digest, so a change to this list would disown stored runs.
_SETTINGS = (
    *("config.json", "preprocessor_config.json", "processor_config.json", _INDEX),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "spiece.model", "tokenizer.model"),
)
_MOST_ELONGATED = 32
_LOADING = threading.Lock()

Inputs = Mapping[str, Any]


class TransformerEncoder:
    """The image side of a model."""

    modality: Modality = "image"
    batch_size = 16

    def __init__(self, files: ModelFiles, whole_frame: bool) -> None:
        require_extra("transformers", "transformers", "torch")
        self._parts, self._whole_frame = _Parts(files), whole_frame
        names = [*filter(files.has, _SETTINGS), *_weight_names(files)]
        listing = "".join(f"{name} {file_sha256(files.get(name))}\n" for name in names)
        self.identity = identify(files.source, hashlib.sha256(listing.encode()), whole_frame)
        has_text = self._parts.family in _WITH_TEXT
        self.text_side = _TextSide(self.identity, self._parts) if has_text else None

    def read(self, image: Image.Image) -> Inputs:
        with _LOADING:
            processor = self._parts.processor
        steps: dict[str, Any] = {}
        if getattr(processor, "do_center_crop", False):
            if self._whole_frame:
                steps = {"size": dict(processor.crop_size), "do_center_crop": False}
            elif processor.size.get("shortest_edge"):
                image = _without_far_ends(image)
        return processor(image, return_tensors="np", **steps)

    def encode(self, batch: Sequence[Inputs]) -> Float32[np.ndarray, "images features"]:
        if self.text_side:
            return self._parts.run("get_image_features", batch)
        return self._parts.run("forward", batch)


class _TextSide:
    modality: Modality = "text"
    batch_size = 16

    def __init__(self, identity: str, parts: "_Parts") -> None:
        self.identity, self._parts = identity, parts

    @property
    def text_side(self) -> "_TextSide":
        return self

    def read(self, text: str) -> Inputs:
        # SigLIP pools its last place, so it must be padded as in training. All were trained on
        # lower case, which not every tokenizer sees to.
        with _LOADING:
            return self._parts.tokenizer(
                [text.lower()],
                padding="max_length",
                truncation=True,
                max_length=self._parts.text_length,
                return_tensors="np",
            )

    def encode(self, batch: Sequence[Inputs]) -> Float32[np.ndarray, "texts features"]:
        return self._parts.run("get_text_features", batch)


class _Parts:
    """What the two sides share. Each part is loaded when it is first needed."""

    def __init__(self, files: ModelFiles) -> None:
        self._files, self.family = files, files.settings("config.json")["model_type"]

    @functools.cached_property
    def processor(self) -> Any:
        # Pillow's resizing, even where torchvision is installed, whose pixels differ a little.
        return self._load("image_processing_auto", "AutoImageProcessor", backend="pil")

    @functools.cached_property
    def tokenizer(self) -> Any:
        # Without its files, transformers would make up a tokenizer that knows no word.
        vocabularies = ("tokenizer.json", "vocab.json", "spiece.model", "tokenizer.model")
        if not any(map(self._files.has, vocabularies)):
            raise self._files.refusal("it has no tokenizer; copy all of the model's files")
        return self._load("tokenization_auto", "AutoTokenizer")

    @functools.cached_property
    def text_length(self) -> int:
        return self._load("configuration_auto", "AutoConfig").text_config.max_position_embeddings

    @functools.cached_property
    def network(self) -> Any:
        import torch

        # A classifier's checkpoint has no pooler, and one would be filled in at random.
        pooler = {"add_pooling_layer": False} if self.family in ("vit", "deit") else {}
        network, loaded = self._load(
            "modeling_auto",
            "AutoModel",
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="sdpa",  # A config.json could name a kernel to be downloaded.
            output_loading_info=True,
            **pooler,
        )
        if missing := loaded["missing_keys"]:
            raise self._files.refusal(f"its weights lack {min(missing)!r}; get the files again")
        return network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")

    def run(self, method: str, batch: Sequence[Inputs]) -> Float32[np.ndarray, "batch features"]:
        import torch

        with _LOADING:
            network = self.network
        joined = {name: np.concatenate([inputs[name] for inputs in batch]) for name in batch[0]}
        with torch.inference_mode():
            output = getattr(network, method)(
                **{name: torch.from_numpy(rows).to(network.device) for name, rows in joined.items()}
            )
        has_text = self.family in _WITH_TEXT
        features = output.pooler_output if has_text else output.last_hidden_state[:, 0]
        return features.cpu().numpy().copy()

    def _load(self, module: str, loader: str, **options: Any) -> Any:
        logging = importlib.import_module("transformers.utils.logging")
        hook = logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
        try:
            with silenced("transformers"):
                auto = importlib.import_module(f"transformers.models.auto.{module}")
                return getattr(auto, loader).from_pretrained(
                    self._files.folder, local_files_only=True, trust_remote_code=False, **options
                )
        except Exception as error:  # A bad file comes out as almost any error.
            raise self._files.refusal(error) from error
        finally:
            logging.set_tqdm_hook(hook)


def _weight_names(files: ModelFiles) -> list[str]:
    """The files that transformers will read. Its settings could point it to a pickle."""
    names = ["model.safetensors"]
    if not files.has(names[0]):
        names = sorted(set(files.settings(_INDEX).get("weight_map", {}).values()))
    is_safe = names and all(name == f"{Path(name).stem}.safetensors" for name in names)
    if not is_safe or "transformers_weights" in files.settings("config.json"):
        raise ZslError(
            f"{files.model}: its weights are not in model.safetensors, or in shards of that form. "
            ".pth and .bin files are pickles, which can run code, and are never opened."
        )
    return names


def _without_far_ends(image: Image.Image) -> Image.Image:
    """Scaling a thin strip by its short side would take gigabytes, for ends that are cropped."""
    longest = _MOST_ELONGATED * min(image.size)
    left, top = (max(side - longest, 0) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top)) if left or top else image
