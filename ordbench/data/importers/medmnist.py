"""Lists a MedMNIST file: the arrays {train,val,test}_{images,labels} in one .npz."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from ordbench.data.listing import SPLITS, Item, Listing
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError


def read(source: Path, options: ImportOptions) -> Listing:
    names = [f"{split}_{kind}" for split in SPLITS for kind in ("images", "labels")]
    if not zipfile.is_zipfile(source):
        raise InputError(
            f"{source} is not a whole .npz file. Give a MedMNIST file, or a folder of images "
            "(a label table goes after --labels)."
        )
    try:
        with np.load(source, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in names if name in archive}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {source}: {error}. Download it again.") from None
    if missing := [name for name in names if name not in arrays]:
        raise InputError(f"{source} is not a MedMNIST file: it lacks {', '.join(missing)}.")

    items = []
    for split in SPLITS:
        images = arrays[f"{split}_images"]
        values = arrays[f"{split}_labels"]
        if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
            raise InputError(
                f"{source}: {split}_images is {images.dtype} of shape {images.shape}. "
                "Only two-dimensional 8-bit grey or RGB images can be imported."
            )
        if values.shape not in ((len(images),), (len(images), 1)):
            raise InputError(
                f"{source}: {split}_labels has shape {values.shape}, "
                f"but needs one label for each of {len(images)} images."
            )
        items += [
            Item(f"{split}/{index}", image, str(label), split=split)
            for index, (image, label) in enumerate(zip(images, values.ravel(), strict=True))
        ]
    return Listing(items, origin="a MedMNIST file")
