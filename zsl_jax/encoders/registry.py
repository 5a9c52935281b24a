"""An encoder from its name, or from the identity that a run has stored."""

from pathlib import Path

from zsl_jax.encoders.encoder import LOCAL, Encoder, Identity, Modality
from zsl_jax.encoders.hub import file_at_hand, model_file, read_settings
from zsl_jax.encoders.resnet_encoder import Preprocessing, ResNetEncoder, read_preprocessing
from zsl_jax.encoders.sentences import NETWORK_FILE, SentenceEncoder
from zsl_jax.encoders.transformer import FAMILIES, TransformerEncoder
from zsl_jax.errors import ZslError, argument
from zsl_jax.progress import Progress, no_progress

DEFAULT_MODELS = {"image": "google/siglip-base-patch16-224", "text": "Xenova/all-MiniLM-L6-v2"}
_EXAMPLES = {
    "image": "SigLIP, CLIP, DINOv2, ViT and timm's plain ResNets encode images, such as "
    f"{DEFAULT_MODELS['image']} and timm/resnet18.a1_in1k.",
    "text": f"BERT-like models in ONNX form encode texts, such as {DEFAULT_MODELS['text']}.",
}


def open_encoder(
    modality: Modality,
    model: str | Path | None = None,
    *,
    whole_frame: bool = False,
    progress: Progress = no_progress,
) -> Encoder:
    """The encoder of images or of texts that `model` names; with none, the default.

    `model` is a repository on the hub, a folder, or a safetensors file. Its files are downloaded
    now, if need be, and its network is loaded when first used. `whole_frame` squeezes an image to
    the network's square, where the model's own preprocessing would crop it.
    """
    name = _located(model or DEFAULT_MODELS[modality], modality)
    family = _family(name, progress) if modality == "image" or _has_config(name) else None
    if modality == "text" and family not in FAMILIES and not Path(name).is_file():
        return SentenceEncoder(name, progress)
    if modality == "image" and family is None:
        return _resnet(name, whole_frame, progress)
    if modality == "image" and family in FAMILIES:
        return TransformerEncoder(name, whole_frame, progress)
    raise ZslError(
        f"{name}: this model ({family or 'ResNet'}) can't encode {modality}s here. "
        + _EXAMPLES[modality]
    )


def recall_encoder(
    identity: str | None,
    weights: str | Path | None = None,
    *,
    modality: Modality | None = None,
    progress: Progress = no_progress,
) -> Encoder:
    """The very encoder that `identity` names; any other would give wrong predictions silently.

    `weights` is a local copy of it, which is needed if it never came from the hub. With
    `modality`, an encoder of the other kind is refused. Files in the hub's cache need no network.
    """
    stored = Identity.parse(identity or "")
    if not stored.digest:
        raise ZslError(
            "This model's features did not come from one of our encoders, so it can't take "
            f"{modality or 'images or text'}s. "
            "Give it features, made in the same way as those that it was trained on."
        )
    if weights is None and stored.source == LOCAL:
        raise ZslError(
            f"This model's features came from local weights ({identity}). "
            f"Give the same file or folder again, with {argument('--weights FILE')}."
        )
    name = _located(weights or stored.source, modality or "image")
    found = _modality(name, progress)
    encoder = open_encoder(found, name, whole_frame=stored.whole_frame, progress=progress)
    if Identity.parse(encoder.identity).digest != stored.digest:
        raise ZslError(
            f"{name}: these weights or their config.json are not those that made the "
            f"model's features ({encoder.identity}, against {identity}). Give the original files."
        )
    if modality not in (None, found):
        raise ZslError(f"This model was trained on {found}s, so it can't take {modality}s.")
    return encoder


def _located(model: str | Path, modality: Modality) -> str:
    """A path that exists, or what may be a name on the hub."""
    path = Path(model).expanduser()
    if (
        path.name == "model.safetensors"
        and path.is_file()
        and _family(str(path.parent), no_progress)
    ):
        return str(path.parent)
    if path.exists():
        return str(path)
    if isinstance(model, Path) or model.count("/") != 1 or path.suffix == ".safetensors":
        raise ZslError(
            f"{model}: no such file, and not the name of a hub model. {_EXAMPLES[modality]}"
        )
    return model


def _has_config(model: str) -> bool:
    return not Path(model).is_file() and file_at_hand(model, "config.json") is not None


def _family(model: str, progress: Progress) -> str | None:
    """The `model_type` by which transformers knows it, or None for a timm model."""
    if Path(model).exists() and not _has_config(model):
        return None
    config = read_settings(model_file(model, "config.json", progress))
    return None if "pretrained_cfg" in config else config.get("model_type")


def _modality(model: str, progress: Progress) -> Modality:
    # A sentence encoder works without its config.json, which may never have been downloaded.
    if not Path(model).is_file() and not _has_config(model) and file_at_hand(model, NETWORK_FILE):
        return "text"
    return "image" if _family(model, progress) in (None, *FAMILIES) else "text"


def _resnet(model: str, whole_frame: bool, progress: Progress) -> ResNetEncoder:
    path = Path(model)
    if not path.exists():
        steps = read_preprocessing(model_file(model, "config.json", progress))
        weights = model_file(model, "model.safetensors", progress)
        return ResNetEncoder(model, weights, steps, whole_frame)
    weights = model_file(model, "model.safetensors", progress) if path.is_dir() else path
    config = weights.with_name("config.json")
    steps = read_preprocessing(config) if config.is_file() else Preprocessing()
    return ResNetEncoder(LOCAL, weights, steps, whole_frame)
