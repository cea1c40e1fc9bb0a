import numpy as np
import pytest
from PIL import Image, ImageOps

from ordbench.data.encoding import natural_size
from ordbench.data.images import load_image, upright_size
from ordbench.data.listing import Item
from tests.support import FIXTURES

AWKWARD = FIXTURES / "awkward"


def load(path):
    return np.asarray(load_image(path, upright_size(path)))


def test_sixteen_bits_are_scaled_and_not_clipped():
    assert np.unique(load(AWKWARD / "gray16.png")).tolist() == [0, 64, 128, 255]


def test_twelve_bits_in_a_sixteen_bit_file_are_not_black(tmp_path):
    Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)).save(tmp_path / "x.png")
    assert load(tmp_path / "x.png")[0, :, 0].tolist() == [0, 128, 255]


def test_a_rotated_photograph_is_upright():
    with Image.open(AWKWARD / "exif6.jpg") as stored:
        expected = np.rot90(np.asarray(stored.convert("RGB")), -1)
    assert np.array_equal(load(AWKWARD / "exif6.jpg"), expected)


def test_transparency_lies_on_black_and_cmyk_becomes_rgb():
    assert not load(AWKWARD / "transparent_red.png").any()
    with Image.open(AWKWARD / "cmyk.jpg") as stored:
        expected = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))
    assert np.array_equal(load(AWKWARD / "cmyk.jpg"), expected)


@pytest.mark.parametrize(
    ("fit", "corner", "edge"), [("stretch", 9, 9), ("crop", 99, 99), ("pad", 0, 9)]
)
def test_fits(fit, corner, edge):
    wide = np.full((40, 120), 9, np.uint8)
    wide[:, 30:90] = 99
    pixels = np.asarray(load_image(wide, (12, 12), fit))
    assert (pixels[0, 0, 0], pixels[6, 0, 0]) == (corner, edge)


@pytest.mark.parametrize(
    ("shapes", "size"),
    [([(20, 30)] * 2, (20, 30)), ([(20, 30), (30, 20)], (256, 256)), ([(257, 9)], (256, 256))],
)
def test_images_keep_their_size_if_it_is_shared_and_small(shapes, size):
    assert natural_size([Item("", np.zeros(shape, np.uint8), "") for shape in shapes]) == size
