"""Deep, inverted, turned and many-paged files give the pixels that a viewer shows."""

import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import ordbench
from ordbench.data.decoding import decode, upright_size
from ordbench.data.loading.cache import cached_pixels
from ordbench.errors import InputError
from tests.support import FIXTURES, Recorder, write_images

CASES = FIXTURES / "cases"
RAMP = np.array([[0, 2048, 4095], [0, 0, 0]], np.uint16)


def grey(path, bits=None):
    return np.asarray(decode(path, bits, 99).image)[..., 0].tolist()


def shard(source, out, **flags):
    return ordbench.shard(source, out / "out", overwrite=True, observer=Recorder(), **flags)


@pytest.mark.parametrize(("bits", "brightest"), [(None, 255), (12, 255), (16, 16)])
def test_colour_tiffs_are_scaled_by_their_depth(tmp_path, bits, brightest):
    assert cached_pixels(shard(CASES / "rgb-16-bit/images", tmp_path, bits=bits)).max() == brightest


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"planarconfig": "separate"}]
)
def test_each_layout_of_deep_colour_gives_the_same_pixels(tmp_path, options):
    channels = np.stack([RAMP, 0 * RAMP, 0 * RAMP], 0 if "planarconfig" in options else -1)
    tifffile.imwrite(tmp_path / "x.tif", channels, photometric="rgb", **options)
    assert grey(tmp_path / "x.tif")[0] == [0, 128, 255]


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_deep_png_is_scaled_too(tmp_path, channels):
    values = np.stack([RAMP] * channels, -1)
    values[..., -1] = 4095 if channels == 3 else 65535
    (tmp_path / "x.png").write_bytes(imagecodecs.png_encode(values))
    assert grey(tmp_path / "x.png")[0] == [0, 128, 255]


@pytest.mark.parametrize("values", [RAMP, RAMP * 16 + RAMP // 256, (RAMP // 16).astype(np.uint8)])
def test_white_is_zero_at_every_depth(tmp_path, values):
    tifffile.imwrite(tmp_path / "x.tif", values, photometric="miniswhite")
    assert grey(tmp_path / "x.tif")[0] == [255, 127, 0]


@pytest.mark.parametrize("values", [RAMP, np.stack([RAMP] * 3, -1), (RAMP // 16).astype(np.uint8)])
def test_a_tiff_is_turned_upright_once(tmp_path, values):
    kind = "rgb" if values.ndim == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "x.tif", values, photometric=kind, extratags=[(274, "H", 1, 6)])
    assert grey(tmp_path / "x.tif") == [[0, 0], [0, 128], [0, 255]]
    assert upright_size(tmp_path / "x.tif") == (3, 2)


@pytest.mark.parametrize("folder", ["gps-version-as-text", "resolution-as-text"])
def test_a_mistyped_exif_tag_does_not_keep_a_photograph_from_being_turned(folder):
    path = CASES / "exif-mistyped-tag" / folder / "0/img00.jpg"
    with Image.open(path) as stored:
        assert grey(path) == np.rot90(np.asarray(stored.convert("RGB"))[..., 0], -1).tolist()


def test_a_stack_is_refused_until_its_page_is_chosen(tmp_path):
    with pytest.raises(InputError, match=r"stack of 3 pages.*--page 1"):
        shard(CASES / "multi-page-tiff/images", tmp_path)
    assert shard(CASES / "multi-page-tiff/images", tmp_path, page=2).manifest.page == 2
    with pytest.raises(InputError, match="too few for --page 4"):
        shard(CASES / "multi-page-tiff/images", tmp_path, page=4)


def test_the_chosen_page_is_read(tmp_path):
    pages = np.stack([0 * RAMP, RAMP])
    tifffile.imwrite(tmp_path / "grey.tif", pages, photometric="minisblack")
    tifffile.imwrite(tmp_path / "colour.tif", np.stack([pages] * 3, -1), photometric="rgb")
    write_dicom(tmp_path / "x.dcm", pages)
    for path in tmp_path.iterdir():
        assert np.asarray(decode(path, None, 99, page=2).image)[0, :, 0].tolist() == [0, 128, 255]


def test_images_are_padded_and_not_squashed_and_a_size_may_be_oblong(tmp_path):
    names = [f"{n % 2}/{n}.png" for n in range(8)]
    write_images(tmp_path / "in", names)
    for name in names:
        Image.open(tmp_path / "in" / name).resize((40, 20)).save(tmp_path / "in" / name)

    def is_warned(**flags):
        manifest = shard(tmp_path / "in", tmp_path, **flags).manifest
        return "aspect ratio by a factor of up to 2.0" in " ".join(manifest.warnings)

    assert is_warned(size=16)
    found = shard(tmp_path / "in", tmp_path, size=16).manifest
    assert found.fit == "pad"
    assert found.digest == shard(tmp_path / "in", tmp_path, size=16, fit="pad").manifest.digest
    assert shard(tmp_path / "in", tmp_path, size=16, fit="stretch").manifest.fit == "stretch"
    assert not is_warned(size=16, fit="pad")
    assert not is_warned(size="8x16")
    assert cached_pixels(shard(tmp_path / "in", tmp_path, size=(8, 16))).shape == (8, 8, 16, 3)
    with pytest.raises(InputError, match="--size: give a side"):
        shard(tmp_path / "in", tmp_path, size="8x0")


def write_dicom(path, values, kind="MONOCHROME2", bits=12, **attributes):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(values, kind, bits)
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.update(attributes)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


WINDOW = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 40, "WindowWidth": 401}


@pytest.mark.parametrize(
    ("stored", "attributes", "shown"),
    [
        ([0, 2048, 4095], {}, [0, 128, 255]),
        ([0, 100, 200], {}, [0, 6, 12]),
        ([0, 2048, 4095], {"kind": "MONOCHROME1"}, [255, 127, 0]),
        ([400, 470, 700], WINDOW, [0, 64, 255]),
        ([400, 470, 700], WINDOW | {"kind": "MONOCHROME1"}, [255, 191, 0]),
        (
            [400, 470, 700],
            WINDOW | {"WindowCenter": [40, 0], "WindowWidth": [401, 9]},
            [0, 64, 255],
        ),
        ([0, 520, 4000], WINDOW | {"VOILUTFunction": "SIGMOID"}, [0, 128, 255]),
        ([0, 100, 400], {"RescaleSlope": -1, "RescaleIntercept": 0}, [255, 191, 0]),
        ([0, 2048, 4095], {"RescaleSlope": None, "RescaleIntercept": None}, [0, 128, 255]),
        ([0, 2048, 4095], {"WindowCenter": None, "VOILUTSequence": []}, [0, 128, 255]),
        ([0, 32, 63], {"bits": 6}, [0, 130, 255]),
    ],
)
def test_dicom_is_rescaled_windowed_and_inverted(tmp_path, stored, attributes, shown):
    path = write_dicom(tmp_path / "x.dcm", np.array([stored], np.uint16), **attributes)
    assert grey(path) == [shown]


def test_dicom_padding_is_black_and_sets_no_scale(tmp_path):
    path = write_dicom(tmp_path / "x.dcm", np.array([[-32768, 0, 250, 1000]], np.int16), bits=16)
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "SS", -32768)
    dataset.save_as(path)
    assert grey(path) == [[0, 0, 64, 255]]


@pytest.mark.parametrize(
    "name",
    [
        "dicom-jpeg-lossless/jpeg-ls/0/c00.dcm",
        "dicom-jpeg-lossless/jpeg-lossless/0/c00.dcm",
        "dicom-voi-lut-8-bit/scans/0/r00.dcm",
    ],
)
def test_compressed_dicom_and_long_tables_give_the_ramp(name):
    assert grey(CASES / name)[0] == list(range(0, 256, 17))


@pytest.mark.parametrize("model", ["format1-model", "format2/model"])
def test_released_models_see_dicom_as_they_did_in_training(tmp_path, model):
    framing = ordbench.load_model(FIXTURES / model).card.framing
    padded = write_dicom(tmp_path / "padded.dcm", RAMP, kind="MONOCHROME1")
    dataset = pydicom.dcmread(padded)
    dataset.add_new("PixelPaddingValue", "US", 0)
    dataset.save_as(padded)
    shallow = write_dicom(tmp_path / "shallow.dcm", np.array([[0, 32, 63]], np.uint8), bits=6)
    released = {
        padded: [255, 127, 0],
        shallow: [0, 32, 63],
        CASES / "dicom-voi-lut-8-bit/scans/0/r00.dcm": [0, 17, 34, 51, 4],
    }
    for path, row in released.items():
        assert np.asarray(framing.load(path)[1].image)[0, :5, 0].tolist() == row
        assert grey(path)[0][:5] != row


def test_a_cohort_reads_dicom_as_the_data_set_that_it_is_like(tmp_path):
    source = CASES / "dicom-voi-lut-8-bit/scans"
    new = shard(source, tmp_path / "new", test_only=True)
    assert new.manifest.framing.dicom_revision == 2
    old = next(FIXTURES.glob("format1/**/manifest.json")).parent
    like = shard(source, tmp_path / "like", test_only=True, like=old, order=["0", "1", "2"])
    assert like.manifest.framing.dicom_revision == 1


def test_a_table_of_packed_bytes_gives_the_ramp():
    pixels = np.array(grey(CASES / "dicom-voi-lut-8-bit/packed/0/r00.dcm"))
    assert (pixels[-1, 0], pixels[0, -1]) == (0, 255)


def test_a_stated_depth_outlasts_the_scale_that_other_files_set(tmp_path):
    write_dicom(tmp_path / "in/0/ten.dcm", RAMP // 4, bits=10)
    write_dicom(tmp_path / "in/1/sixteen.dcm", RAMP * 16 + 15, bits=16)
    dataset = shard(tmp_path / "in", tmp_path, test_only=True)
    assert cached_pixels(dataset).max((1, 2, 3)).tolist() == [255, 255]


def test_dicom_files_need_no_extension_and_yield_to_converted_ones(tmp_path):
    for n in range(6):
        write_dicom(tmp_path / f"in/{n % 2}/IM{n}", RAMP // (n + 1))
    write_dicom(tmp_path / "in/0/a.dcm", RAMP)
    write_images(tmp_path / "in", ["0/a.png"])
    images = shard(tmp_path / "in", tmp_path, size=4).index().images
    assert sorted(images) == ["0/IM0", "0/IM2", "0/IM4", "0/a.png", "1/IM1", "1/IM3", "1/IM5"]


def test_dicom_without_pydicom_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match="pip install pydicom"):
        shard(CASES / "other-image-formats/dicom", tmp_path)
