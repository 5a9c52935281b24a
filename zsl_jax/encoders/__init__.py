"""Images and sentences to vectors, through pretrained networks. Needs the `embed` extra to run."""

from zsl_jax.encoders.folders import holds_images
from zsl_jax.encoders.images import ImageFeatures, embed_images, stream_images

__all__ = ["ImageFeatures", "embed_images", "holds_images", "stream_images"]
