"""Palermo, Hays and Efros's historical colour photographs: a folder a decade."""

from dataclasses import replace
from pathlib import Path

from ordbench.data.importers import folders
from ordbench.data.importers.detection import DECADES
from ordbench.data.listing import Labels, Listing, Protocol

# The custom is 210, 5 and 50 of each decade's 265 images.
PROTOCOL = Protocol(partitions=20, test_share=50 / 265, val_share=5 / 265)


def read(source: Path, labels: Labels) -> Listing:
    found = (
        path for pattern in (*DECADES, "imgs/decade_database") for path in source.glob(pattern)
    )
    listing = folders.read(next(found, source), labels)
    order = [f"{decade}s" for decade in range(1930, 1980, 10)]
    return replace(listing, origin="decade folders", order=order, protocol=PROTOCOL)
