"""The built-in data set: accented letters, described by their Unicode decomposition.

A model that has seen `n` and `ȧ` can recognise `ṅ`, of which it has seen no image.
"""

import unicodedata
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float32

from zsl_jax.data.class_set import ClassSet
from zsl_jax.data.io.reader import OwnClasses, SampleFile
from zsl_jax.data.labels import TEST, TRAIN, label_names
from zsl_jax.data.samples import Samples

GLYPHS = "glyphs"
LETTERS = (
    "aàáâãāăȧäåǎạą cćĉċčç eèéêẽēĕėëěẹȩę gǵĝḡğġǧ hĥḣḧȟḥḩ iìíîĩīĭïǐịį kḱǩḳķ mḿṁṃ nǹńñṅňṇņ "
    "oòóôõōŏȯöǒọǫ rŕṙřṛŗ sśŝṡšṣş tṫẗṭţ uùúûũūŭüůǔụų vṽṿ wẁẃŵẇẅẘẉ yỳýŷỹȳẏÿẙỵ zźẑżžẓ"
).replace(" ", "")
FACES = [
    f"DejaVu{family}{style}.ttf"
    for family, slant in (("Sans", "Oblique"), ("SansMono", "Oblique"), ("Serif", "Italic"))
    for style in ("", "-Bold", f"-{slant}", f"-Bold{slant}")
]
COPIES_PER_FACE = 4
SIDE = 16
_OVERSAMPLING = 3
_MAX_TURN_DEGREES = 6.0
_MAX_SHIFT_PIXELS = 0.6


def draw_glyphs() -> SampleFile:
    random = np.random.RandomState(0)  # its stream is frozen across NumPy's versions
    descriptions = _decompositions()
    unseen = _choose_unseen(descriptions, random)
    per_class = len(FACES) * COPIES_PER_FACE
    labels = np.repeat(np.arange(len(LETTERS)), per_class)
    tested = np.concatenate([random.permutation(per_class) < per_class // 5 for _ in LETTERS])
    split = np.where(tested | unseen[labels], TEST, TRAIN)
    names = tuple(LETTERS)
    samples = Samples("features", _images(random), None, label_names(labels, names), split)
    own = OwnClasses(ClassSet.of(names, descriptions), order=names, benchmark=GLYPHS)
    return SampleFile.of(samples, own)


def _decompositions() -> Float32[np.ndarray, "classes parts"]:
    decomposed = [unicodedata.normalize("NFD", letter) for letter in LETTERS]
    parts = sorted(set("".join(decomposed)))
    return np.array([[part in letter for part in parts] for letter in decomposed], np.float32)


def _choose_unseen(
    descriptions: Float32[np.ndarray, "classes parts"], random: np.random.RandomState
) -> Bool[np.ndarray, " classes"]:
    """A fifth of the classes, all accented, whose every part stays in three seen classes."""
    unseen = np.zeros(len(descriptions), dtype=bool)
    for letter in random.permutation(np.flatnonzero(descriptions.sum(axis=1) > 1)):
        left = descriptions[~unseen].sum(axis=0)[descriptions[letter] > 0] - 1
        unseen[letter] = left.min() >= 3 and unseen.sum() < round(len(descriptions) / 5)
    return unseen


def _images(random: np.random.RandomState) -> Float32[np.ndarray, "samples pixels"]:
    # Imported here, so that loading other data doesn't wait for them.
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    side = SIDE * _OVERSAMPLING
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    fonts = [
        ImageFont.truetype(folder / face, 0.8 * side, layout_engine=ImageFont.Layout.BASIC)
        for face in FACES
    ]
    images = []
    for letter in LETTERS:
        for font in fonts:
            upright = Image.new("L", (side, side))
            ImageDraw.Draw(upright).text((side / 2, 0.77 * side), letter, 255, font, anchor="ms")
            for turn, *shift in random.uniform(-1, 1, (COPIES_PER_FACE, 3)):
                x, y = np.multiply(shift, _MAX_SHIFT_PIXELS * _OVERSAMPLING)
                moved = upright.rotate(
                    turn * _MAX_TURN_DEGREES, Image.Resampling.BILINEAR, translate=(x, y)
                )
                images.append(np.asarray(moved.reduce(_OVERSAMPLING)).ravel())
    return np.array(images, dtype=np.float32) / np.float32(255)
