import numpy as np
import pytest
from PIL import Image

from tests.inputs.samples import image_spec, prepared
from tests.support import encode
from triagate.inputs.antialias import filtered

PILLOWS = {
    "area": Image.Resampling.BOX,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}


@pytest.mark.parametrize("kernel", PILLOWS)
def test_every_pair_of_sizes_agrees_with_pillow(kernel):
    random = np.random.default_rng(0)
    sides = [1, 2, 3, 7, 28, 56, 57, 100, 224, 611]
    pairs = [*random.choice(sides, (150, 2, 2)).tolist(), [[2, 20_000], [3, 50]]]
    for old, new in pairs:
        plane = random.integers(256, size=old, dtype=np.uint8)[::-1]
        expected = Image.fromarray(plane.astype(np.float32)).resize(new[::-1], PILLOWS[kernel])
        assert np.abs(filtered(kernel, plane, tuple(new)) - expected).max() < 1e-3, (old, new)


@pytest.mark.parametrize("kernel", PILLOWS)
def test_rounding_does_not_hide_a_large_blank_image(kernel):
    content = encode(np.full((1999, 1501), 251, np.uint8))
    assert prepared(content, image_spec(size=[28, 28], interpolation=kernel)).blank
