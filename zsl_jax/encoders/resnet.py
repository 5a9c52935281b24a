"""ResNet for inference (He et al. 2015, arXiv:1512.03385), with the stride on the 3×3 layer.

Layers bear the names that timm and torchvision give them, so their weights load by name.
"""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

Maps = Float[Array, "images _height _width _channels"]


def _conv_norm(maps: Maps, names: tuple[str, str], width: int, size: int, stride: int = 1) -> Maps:
    conv = nn.Conv(
        width,
        (size, size),
        strides=stride,
        padding=size // 2,  # "SAME" pads unevenly at stride 2, unlike PyTorch.
        use_bias=False,
        # A GPU's default is coarser, and features must not depend on where they were made.
        precision=jax.lax.Precision.HIGHEST,
        name=names[0],
    )
    return nn.BatchNorm(use_running_average=True, name=names[1])(conv(maps))


class Block(nn.Module):
    """A residual block: two 3×3 layers, or a bottleneck of 1×1, 3×3 and a four times wider 1×1."""

    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        if self.bottleneck:
            out = nn.relu(_conv_norm(maps, ("conv1", "bn1"), self.width, 1))
            out = nn.relu(_conv_norm(out, ("conv2", "bn2"), self.width, 3, self.stride))
            out = _conv_norm(out, ("conv3", "bn3"), 4 * self.width, 1)
        else:
            out = nn.relu(_conv_norm(maps, ("conv1", "bn1"), self.width, 3, self.stride))
            out = _conv_norm(out, ("conv2", "bn2"), self.width, 3)
        if self.stride != 1 or out.shape[-1] != maps.shape[-1]:
            maps = _conv_norm(maps, ("downsample.0", "downsample.1"), out.shape[-1], 1, self.stride)
        return nn.relu(maps + out)


class ResNet(nn.Module):
    """Normalised images to the pooled features that the classifier would see."""

    depths: tuple[int, ...]
    bottleneck: bool
    width: int = 64

    @nn.compact
    def __call__(
        self, images: Float[Array, "images height width 3"]
    ) -> Float[Array, "images features"]:
        maps = nn.relu(_conv_norm(images, ("conv1", "bn1"), self.width, 7, stride=2))
        maps = nn.max_pool(maps, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                name = f"layer{stage + 1}.{index}"
                maps = Block(self.width * 2**stage, stride, self.bottleneck, name=name)(maps)
        return maps.mean(axis=(1, 2))
