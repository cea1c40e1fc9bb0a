"""EyePACS, as Kaggle's Diabetic Retinopathy Detection gives it: train/10_left.jpeg and so on."""

from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.collector import Collector
from ordbench.data.importers.columns import read_table
from ordbench.data.importers.named import find_file, label_file, label_folder
from ordbench.data.listing import Labels, Listing, Split

TEST_LABELS = "retinopathy_solution.csv"


def read(source: Path, labels: Labels) -> Listing:
    tables: dict[Split, Path] = {"train": label_file(source, labels, "trainLabels.csv")}
    warnings = []
    test = find_file(label_folder(source, labels), TEST_LABELS)
    if test and (source / "test").is_dir():
        tables["test"] = test
    else:
        lacking = "no folder test" if test else f"no {TEST_LABELS}"
        warnings.append(f"There is {lacking}, so the test split is not the official one.")

    found = Collector(source, source)
    for split, path in tables.items():
        table = read_table(path, Labels(image="image", label="level"))
        for line, cells in table.rows:
            with found.row(path, line):
                row = table.values(cells)
                name = row["image"]
                image = found.find(f"{split}/{name}" if found.matches(f"{split}/{name}") else name)
                found.add(image, row["label"], name.partition("_")[0], split)
    listing = found.listing(" and ".join(path.name for path in tables.values()), *warnings)
    return replace(listing, order=tuple("01234"), crop_borders=True)
