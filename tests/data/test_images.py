import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from ordbench.data.building.encoding import natural_size
from ordbench.data.decoding import upright_size
from ordbench.data.images import Framing
from ordbench.data.listing import Item
from tests.support import FIXTURES

AWKWARD = FIXTURES / "awkward"


def load(path):
    return np.asarray(Framing(upright_size(path)).load(path)[0])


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
    pixels = np.asarray(Framing((12, 12), fit).load(wide)[0])
    assert pixels[0, 0, 0] == corner
    assert pixels[6, 0, 0] == edge


@pytest.mark.parametrize(
    ("shapes", "size"),
    [([(20, 30)] * 2, (20, 30)), ([(20, 30), (30, 20)], (256, 256)), ([(257, 9)], (256, 256))],
)
def test_images_keep_their_size_if_it_is_shared_and_small(shapes, size):
    assert natural_size([Item("", np.zeros(shape, np.uint8), "") for shape in shapes]) == size


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_jpeg_decoded_at_reduced_scale_is_as_good_as_in_full(tmp_path, fit):
    noise = np.random.default_rng(0).integers(256, size=(50, 80, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((1600, 1000), Image.Resampling.BICUBIC).save(tmp_path / "x.jpg")
    with Image.open(tmp_path / "x.jpg") as stored:
        sources = (tmp_path / "x.jpg", np.asarray(stored))
    quick, full = (np.asarray(Framing((48, 48), fit).load(s)[0], float) for s in sources)
    assert np.abs(quick - full).mean() < 2

    (tmp_path / "x.jpg").write_bytes((tmp_path / "x.jpg").read_bytes()[:-5000])
    with pytest.raises(OSError, match="truncated"):
        Framing((48, 48), fit).load(tmp_path / "x.jpg")


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "x.png")
    content = bytearray((tmp_path / "x.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "x.png").write_bytes(content)
    with pytest.raises(ValueError, match="more than 150,000,000 pixels"):
        Framing((8, 8)).load(tmp_path / "x.png")


@pytest.mark.parametrize("level", [25, 200])
@pytest.mark.parametrize("box", [(150, 20, 510, 380), (100, -50, 600, 450)])
def test_borders_are_cut_around_a_bright_or_dark_fundus(level, box):
    image = Image.new("RGB", (700, 400), (3, 2, 3))
    ImageDraw.Draw(image).ellipse(box, (level, level // 2, 0))
    ImageDraw.Draw(image).text((5, 5), "L", "white")
    cropped, _ = Framing((40, 40), crop_borders=True).load(np.asarray(image))
    red = np.asarray(cropped)[..., 0] > level / 2
    assert all(edge.any() for edge in (red[0], red[-1], red[:, 0], red[:, -1]))
    assert not red[0, 0]


@pytest.mark.parametrize(
    "pixels", [np.zeros((60, 90), np.uint8), np.tri(60, 90, dtype=np.uint8) * 99 + 99]
)
def test_an_image_without_borders_stays_whole(pixels):
    whole, cropped = (Framing((9, 9), crop_borders=c).load(pixels)[0] for c in (False, True))
    assert whole == cropped
