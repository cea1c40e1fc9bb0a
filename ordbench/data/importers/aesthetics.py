"""Schifanella, Redi and Aiello's Flickr photographs, each with several votes from 1 to 5."""

import math
import re
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.cells import whole
from ordbench.data.importers.collector import Collector
from ordbench.data.importers.columns import read_table
from ordbench.data.importers.named import label_file
from ordbench.data.listing import Labels, Listing, Protocol
from ordbench.errors import InputError, count, some, unknown


def read(source: Path, labels: Labels) -> Listing:
    path = label_file(source, labels, "beauty-icwsm15-dataset.tsv")
    table = read_table(path, Labels(image="flickr_photo_id", label="beauty_scores"))
    table.require("category", path)
    found, gone, categories = Collector(source, source), [], set()
    by_id = defaultdict(list)  # Flickr names a download <id>_<secret>_<size>.jpg.
    for image in found.images:
        by_id[re.split("[_.]", image.rpartition("/")[2])[0]].append(image)

    for line, cells in table.rows:
        with found.row(path, line):
            row = table.values(cells)
            categories.add(row["category"])
            files = [found.find(image) for image in by_id.get(whole(row["image"]), ())]
            if (labels.category or row["category"]).lower() != row["category"].lower():
                continue
            if len(files) > 1:
                raise InputError(f"photo {row['image']} could be {some(files)}; keep one")
            if files:
                found.add(files[0], _grade(row["label"]))
            else:
                gone.append(row["image"])

    if labels.category and labels.category.lower() not in map(str.lower, categories):
        raise InputError(f"--category: {unknown('category', labels.category, sorted(categories))}")
    warnings = [f"Left out {count(len(gone), 'photo')} with no file: {some(gone)}."] * bool(gone)
    origin = f"{path.name} (the median vote, rounded up; {labels.category or 'all categories'})"
    listing = found.listing(origin, *warnings)
    return replace(listing, order=tuple("12345"), protocol=Protocol(partitions=5))


def _grade(text: str) -> str:
    votes = [vote.strip() for vote in text.split(",")]
    if not set(votes) <= set("12345"):
        raise InputError(f"expected votes from 1 to 5, such as 3,4,3, not {text!r}")
    return str(math.ceil(statistics.median(map(int, votes))))
