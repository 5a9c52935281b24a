"""Images and sentences to vectors, through pretrained networks. Needs the `embed` extra to run."""

from zsl_jax.encoders.images import ImageFeatures, embed_images, stream_images
from zsl_jax.encoders.text import TextDescriptions, embed_text

__all__ = ["ImageFeatures", "TextDescriptions", "embed_images", "embed_text", "stream_images"]
