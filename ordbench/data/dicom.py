"""Shows a DICOM file's frame as a viewer would: rescaled, windowed, and with bone white."""

from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ordbench.data.depth import to_eight_bits

if TYPE_CHECKING:
    from pydicom import Dataset

REVISION = 2
"""How new data sets read DICOM. A data set and its models keep the revision of its import, since
a model must see new images as it saw its training images. Revision 1 ignores padding values and
depths below 8 bits, and wraps the index of a long 8-bit VOI table."""


def read_header(file: IO[bytes]) -> "Dataset":
    try:
        import pydicom
    except ImportError:
        raise ValueError("it is a DICOM file, which needs `pip install pydicom`") from None
    header = pydicom.dcmread(file, stop_before_pixels=True)
    if "Rows" not in header:
        raise ValueError("it is a DICOM file without an image")
    return header


def frame(
    file: IO[bytes], index: int, bits: int | None, assumed_bits: int | None, revision: int
) -> tuple[NDArray[np.uint8], int | None]:
    """Return the pixels, and the depth that they were scaled from if the file states none."""
    from pydicom import dcmread, pixels

    file.seek(0)
    dataset = dcmread(file)
    for tag in [tag for tag in dataset.keys() if tag.group == 0x28]:  # noqa: SIM118
        if dataset[tag].is_empty:  # Such a tag about the image says no more than a missing one.
            del dataset[tag]
    dataset.setdefault("PhotometricInterpretation", "MONOCHROME2")
    stored = _stored_pixels(dataset, index)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, dataset)[..., :3]
        return to_eight_bits(colours, 8 * colours.itemsize)[0], None
    declared = dataset.get("BitsStored", 8 * stored.itemsize)
    is_padding = _padding(stored, dataset)
    if revision == 1:
        declared, is_padding = 8 if stored.itemsize == 1 else declared, np.zeros_like(is_padding)
    is_grey = stored.ndim == 2
    brightness = _brightness(stored, is_padding, dataset, index, revision) if is_grey else None
    stored = np.where(is_padding, 0, stored)
    depth = None
    if brightness is not None:
        shown = np.rint(255 * brightness.clip(0, 1)).astype(np.uint8)
    elif declared > 16:  # Deep colour.
        shown = np.rint(stored / (2**declared - 1) * 255).astype(np.uint8)
    elif declared == 16:  # Devices of any depth write this.
        shown, depth = to_eight_bits(stored, bits or assumed_bits)
    else:
        shown = to_eight_bits(stored, declared if stored.itemsize == 1 else bits or declared)[0]
    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    is_inverted |= dataset.get("PresentationLUTShape") == "INVERSE"
    return np.where(is_padding, 0, 255 - shown if is_inverted else shown), depth


def _stored_pixels(dataset: "Dataset", index: int) -> NDArray[Any]:
    """Decode a frame. pydicom brings no decoder for JPEG-LS, or for lossless or 12-bit JPEG."""
    import imagecodecs
    from pydicom import encaps, pixels, uid

    syntax = dataset.file_meta.get("TransferSyntaxUID")
    is_deep_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
    is_jpeg_ls = syntax in uid.JPEGLSTransferSyntaxes
    if not (is_jpeg_ls or is_deep_jpeg or syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1)):
        return pixels.pixel_array(dataset, index=index)
    frames = int(dataset.get("NumberOfFrames") or 1)
    packed = encaps.get_frame(dataset.PixelData, index, number_of_frames=frames)
    values = imagecodecs.jpegls_decode(packed) if is_jpeg_ls else imagecodecs.jpeg8_decode(packed)
    if values.shape[:2] != (dataset.Rows, dataset.Columns):
        raise ValueError("its pixels do not have the size that its header states")
    if is_jpeg_ls and dataset.PhotometricInterpretation.startswith("YBR_FULL"):
        values = pixels.convert_color_space(values, "YBR_FULL", "RGB")
    kind = f"{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}"
    unused = dataset.BitsAllocated - dataset.BitsStored
    return values.astype(kind) << unused >> unused  # This extends the sign.


def _padding(stored: NDArray[Any], dataset: "Dataset") -> NDArray[np.bool_]:
    """Mark the pixels that are no part of the image, such as the corners of a CT slice."""
    if (value := dataset.get("PixelPaddingValue")) is None or stored.ndim == 3:
        return np.zeros(stored.shape, bool)
    ends = np.array([value, dataset.get("PixelPaddingRangeLimit", value)])
    if stored.dtype.kind == "i":  # Many files write a negative value as an unsigned one.
        ends = ends.astype(np.int16)
    return (ends.min() <= stored) & (stored <= ends.max())


def _brightness(
    stored: NDArray[Any],
    is_padding: NDArray[np.bool_],
    dataset: "Dataset",
    index: int,
    revision: int,
) -> NDArray[np.float64] | None:
    """Map grey values to [0, 1] by DICOM's PS3.3, C.11. Give None if they are plain levels."""
    from pydicom import pixels

    rescale = _group(dataset, "PixelValueTransformationSequence", index)
    values = stored.astype(np.float64)
    if tables := rescale.get("ModalityLUTSequence"):
        values = _looked_up(values, tables[0], dataset)
    else:
        slope, intercept = rescale.get("RescaleSlope"), rescale.get("RescaleIntercept")
        values = values * float(slope or 1) + float(intercept or 0)
    window = _group(dataset, "FrameVOILUTSequence", index)
    if window.get("WindowCenter") is not None and window.get("WindowWidth"):
        centre, width = (
            float(np.ravel(window[k].value)[0]) for k in ("WindowCenter", "WindowWidth")
        )
        match window.get("VOILUTFunction"):
            case "SIGMOID":
                return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
            case "LINEAR_EXACT":
                return 0.5 + (values - centre) / width
        return 0.5 + (values - centre + 0.5) / max(width - 1, 1e-9)
    if tables := window.get("VOILUTSequence"):
        if revision == 1:
            levels = pixels.apply_voi(np.rint(values).astype(np.int64), window)
        else:
            levels = _looked_up(values, tables[0], dataset)
        return levels / (2 ** tables[0].LUTDescriptor[2] - 1)
    are_levels = stored.dtype.kind == "u" and dataset.BitsStored <= 16
    if are_levels and np.array_equal(values, stored):
        return None
    shown = values if is_padding.all() else values[~is_padding]
    return (values - shown.min()) / (np.ptp(shown) or 1)


def _looked_up(
    values: NDArray[np.float64], table: "Dataset", dataset: "Dataset"
) -> NDArray[np.float64]:
    """Apply a look-up table. pydicom's own function wraps the index of a long 8-bit table."""
    length, first, _ = table.LUTDescriptor
    length = length % 2**16 or 2**16
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, f"{order}u2")
    entries = np.array(entries, "<u2", ndmin=1)
    if len(entries) < length:  # Each word holds two entries.
        entries = entries.view(np.uint8)
    if first >= 2**15 and values.min() < 0:  # A negative start, written as an unsigned one.
        first -= 2**16
    return entries[(np.rint(values) - first).clip(0, length - 1).astype(int)].astype(np.float64)


def _group(dataset: "Dataset", name: str, index: int) -> "Dataset":
    """Find a set of attributes, which an enhanced file keeps in its functional groups."""
    places = {"SharedFunctionalGroupsSequence": 0, "PerFrameFunctionalGroupsSequence": index}
    for place, row in places.items():
        if (groups := dataset.get(place)) and groups[row].get(name):
            return groups[row][name][0]
    return dataset
