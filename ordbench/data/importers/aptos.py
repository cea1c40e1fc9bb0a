"""APTOS 2019: train.csv and train_images. Its test images have no public labels."""

from dataclasses import replace
from pathlib import Path

from ordbench.data.importers import table
from ordbench.data.importers.named import label_file
from ordbench.data.listing import Labels, Listing


def read(source: Path, labels: Labels) -> Listing:
    images = source / "train_images" if (source / "train_images").is_dir() else source
    columns = Labels(label_file(source, labels, "train.csv"), image="id_code", label="diagnosis")
    return replace(table.read(images, columns), order=tuple("01234"))
