"""An encoder from its name, or from the identity that a run has stored."""

from pathlib import Path

from zsl_jax.encoders.encoder import LOCAL, Encoder, Identity, Modality
from zsl_jax.encoders.hub import ModelFiles
from zsl_jax.encoders.sentences import NETWORK_FILE, SentenceEncoder
from zsl_jax.encoders.transformer import FAMILIES, TransformerEncoder
from zsl_jax.errors import ZslError, argument
from zsl_jax.progress import Progress, no_progress

DEFAULT_MODELS = {"image": "google/siglip-base-patch16-224", "text": "Xenova/all-MiniLM-L6-v2"}
_RESNET = "ResNet"
_OF_IMAGES = (_RESNET, *FAMILIES)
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
    files = _files(model or DEFAULT_MODELS[modality], modality, progress)
    family = _family(files)
    if (family in _OF_IMAGES) != (modality == "image"):
        raise ZslError(
            f"{model}: this model ({family}) can't encode {modality}s here. {_EXAMPLES[modality]}"
        )
    return _opened(files, family, whole_frame)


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
    files = _files(weights or stored.source, modality or "image", progress)
    encoder = _opened(files, _family(files), stored.whole_frame)
    if Identity.parse(encoder.identity).digest != stored.digest:
        raise ZslError(
            f"{files.model}: these weights or their config.json are not those that made the "
            f"model's features ({encoder.identity}, against {identity}). Give the original files."
        )
    if modality not in (None, encoder.modality):
        raise ZslError(
            f"This model was trained on {encoder.modality}s, so it can't take {modality}s."
        )
    return encoder


def _files(model: str | Path, modality: Modality, progress: Progress) -> ModelFiles:
    path = Path(model).expanduser()
    if path.exists():
        return ModelFiles(str(path), progress)
    if isinstance(model, Path) or model.count("/") != 1 or path.suffix == ".safetensors":
        raise ZslError(
            f"{model}: no such file, and not the name of a hub model. {_EXAMPLES[modality]}"
        )
    return ModelFiles(model, progress)


def _family(files: ModelFiles) -> str:
    """The `model_type` by which transformers knows it. Bare weights are taken for a ResNet."""
    if Path(files.model).is_file() and Path(files.model).name != "model.safetensors":
        return _RESNET
    # A sentence encoder works without its config.json, which may never have been downloaded.
    if (files.folder / NETWORK_FILE).is_file() and not (files.folder / "config.json").is_file():
        return "bert"
    config = files.settings("config.json")
    return _RESNET if "pretrained_cfg" in config else config.get("model_type", _RESNET)


def _opened(files: ModelFiles, family: str, whole_frame: bool) -> Encoder:
    if family == _RESNET:
        from zsl_jax.encoders.resnet_encoder import ResNetEncoder  # It alone needs JAX.

        return ResNetEncoder(files, whole_frame)
    return TransformerEncoder(files, whole_frame) if family in FAMILIES else SentenceEncoder(files)
