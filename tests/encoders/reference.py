"""A ResNet in NumPy, in PyTorch's order of axes, and timm's transform in its two steps."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image


def random_resnet(depths=(1, 1, 1, 1), bottleneck=False, width=3, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def add(conv, norm, inputs, outputs, size):
        scale = 1 / math.sqrt(inputs * size * size)
        tensors[f"{conv}.weight"] = rng.normal(0, scale, (outputs, inputs, size, size))
        for name in ("weight", "running_var"):
            tensors[f"{norm}.{name}"] = rng.uniform(0.5, 1.5, outputs)
        for name in ("bias", "running_mean"):
            tensors[f"{norm}.{name}"] = rng.normal(0, 0.2, outputs)

    add("conv1", "bn1", 3, width, 7)
    channels = width
    for stage, depth in enumerate(depths):
        inner = width << stage
        layers = [(inner, 1), (inner, 3), (4 * inner, 1)] if bottleneck else [(inner, 3)] * 2
        for index in range(depth):
            block, entering = f"layer{stage + 1}.{index}", channels
            for number, (outputs, size) in enumerate(layers, 1):
                add(f"{block}.conv{number}", f"{block}.bn{number}", channels, outputs, size)
                channels = outputs
            if entering != channels:
                add(f"{block}.downsample.0", f"{block}.downsample.1", entering, channels, 1)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def resize_then_crop(image, size=224, crop_fraction=0.95, resampling=Image.Resampling.BICUBIC):
    short = math.floor(size / crop_fraction)
    long = int(short * max(image.size) / min(image.size))
    width, height = (short, long) if image.width <= image.height else (long, short)
    left, top = round((width - size) / 2), round((height - size) / 2)
    pixels = np.asarray(image.resize((width, height), resampling))
    return pixels[top : top + size, left : left + size]


def features(tensors, pixels, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    maps = ((pixels / 255 - np.array([[mean]])) / np.array([[std]])).transpose(2, 0, 1)
    maps = _layer(tensors, maps, "conv1", "bn1", 2).clip(0)
    maps = _windows(maps, 3, 2).max(axis=(3, 4))
    for stage in (1, 2, 3, 4):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in tensors:
            maps = _block(tensors, maps, f"layer{stage}.{index}", 1 + (stage > 1 and index == 0))
            index += 1
    return maps.mean(axis=(1, 2))


def _block(tensors, maps, name, stride):
    strides = (1, stride, 1) if f"{name}.conv3.weight" in tensors else (stride, 1)
    out = maps
    for number, step in enumerate(strides, 1):
        out = _layer(tensors, out.clip(0), f"{name}.conv{number}", f"{name}.bn{number}", step)
    if f"{name}.downsample.0.weight" in tensors:
        maps = _layer(tensors, maps, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    return (maps + out).clip(0)


def _layer(tensors, maps, conv, norm, stride):
    kernel = tensors[f"{conv}.weight"]
    out = np.tensordot(kernel, _windows(maps, kernel.shape[-1], stride), ((1, 2, 3), (0, 3, 4)))
    mean, variance, scale, shift = (
        tensors[f"{norm}.{name}"][:, None, None]
        for name in ("running_mean", "running_var", "weight", "bias")
    )
    return (out - mean) / np.sqrt(variance + 1e-5) * scale + shift


def _windows(maps, size, stride):
    padded = np.pad(maps, [(0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]
