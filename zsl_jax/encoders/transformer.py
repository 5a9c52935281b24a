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

from zsl_jax.encoders import hub
from zsl_jax.encoders.encoder import LOCAL, Modality, identify
from zsl_jax.errors import ZslError
from zsl_jax.progress import Progress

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
    """The image side of `model`, a hub repository or a folder."""

    modality: Modality = "image"
    batch_size = 16

    def __init__(self, model: str, whole_frame: bool, progress: Progress) -> None:
        hub.require_extra("transformers", "transformers", "torch")
        is_local = Path(model).is_dir()
        folder = Path(model) if is_local else hub.snapshot(model, _SETTINGS)
        self._parts, self._whole_frame = _Parts(model, folder), whole_frame
        files = [folder / name for name in _SETTINGS if (folder / name).is_file()]
        for name in _weight_names(model, folder):
            if (folder / name).is_file():
                files.append(folder / name)
            elif is_local:
                raise _no_safetensors(model, f"has no {name}")
            else:
                files.append(hub.download(model, name, progress, revision=folder.name))
        listing = "".join(f"{file.name} {hub.file_sha256(file)}\n" for file in files)
        hashed = hashlib.sha256(listing.encode())
        self.identity = identify(LOCAL if is_local else model, hashed, whole_frame)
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

    def __init__(self, model: str, folder: Path) -> None:
        self._model, self._folder = model, folder
        self.family = hub.read_settings(folder / "config.json")["model_type"]

    @functools.cached_property
    def processor(self) -> Any:
        # Pillow's resizing, even where torchvision is installed, whose pixels differ a little.
        return self._load("image_processing_auto", "AutoImageProcessor", backend="pil")

    @functools.cached_property
    def tokenizer(self) -> Any:
        # Without its files, transformers would make up a tokenizer that knows no word.
        vocabularies = ("tokenizer.json", "vocab.json", "spiece.model", "tokenizer.model")
        if not any((self._folder / name).is_file() for name in vocabularies):
            raise ZslError(f"{self._model}: has no tokenizer. Copy all of the model's files.")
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
            raise ZslError(
                f"{self._model}: its weights lack {min(missing)!r}. Get the model's files again."
            )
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
            with hub.silenced("transformers"):
                auto = importlib.import_module(f"transformers.models.auto.{module}")
                return getattr(auto, loader).from_pretrained(
                    self._folder, local_files_only=True, trust_remote_code=False, **options
                )
        except Exception as error:  # A bad file comes out as almost any error.
            cause = str(error).strip().partition("\n")[0]
            raise ZslError(f"{self._model}: can't be loaded ({cause}).") from error
        finally:
            logging.set_tqdm_hook(hook)


def _weight_names(model: str, folder: Path) -> list[str]:
    """The files that transformers will read. Its settings could point it to a pickle."""
    if "transformers_weights" in hub.read_settings(folder / "config.json"):
        raise _no_safetensors(model, "its config.json names other weights than model.safetensors")
    if (folder / "model.safetensors").is_file() or not (folder / _INDEX).is_file():
        return ["model.safetensors"]
    names = sorted(set(hub.read_settings(folder / _INDEX).get("weight_map", {}).values()))
    if not names or any(name != f"{Path(name).stem}.safetensors" for name in names):
        raise _no_safetensors(model, f"its {_INDEX} must name safetensors files beside it")
    return names


def _no_safetensors(model: str, cause: str) -> ZslError:
    return ZslError(
        f"{model}: {cause}. Give a model in safetensors form: .pth and .bin files are pickles, "
        "which can run code, and are never opened."
    )


def _without_far_ends(image: Image.Image) -> Image.Image:
    """Scaling a thin strip by its short side would take gigabytes, for ends that are cropped."""
    longest = _MOST_ELONGATED * min(image.size)
    left, top = (max(side - longest, 0) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top)) if left or top else image
