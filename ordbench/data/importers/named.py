"""Lists the well-known data sets, in the layouts that their owners publish."""

import math
import re
import statistics
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers import folders
from ordbench.data.importers.detection import DECADES
from ordbench.data.importers.label_tables import table as table_format
from ordbench.data.importers.label_tables.collector import Collector
from ordbench.data.importers.label_tables.columns import read_label_table
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.listing import Listing, Protocol, Split
from ordbench.data.options import ImportOptions
from ordbench.data.tables import clean_id
from ordbench.errors import InputError, count, some, unknown

EYEPACS_TEST_LABELS = "retinopathy_solution.csv"
ADIENCE_AGES = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))
ADIENCE_FOLDS = 5
# Papers use 210, 5 and 50 of each decade's 265 images for training, validation and test.
HISTORICAL_PROTOCOL = Protocol(partitions=20, test_share=50 / 265, val_share=5 / 265)


def read_eyepacs(source: Path, options: ImportOptions) -> Listing:
    """List Kaggle's Diabetic Retinopathy Detection: train/10_left.jpeg and so on."""
    paths: dict[Split, Path] = {"train": label_file(source, options, "trainLabels.csv")}
    collector = Collector(Finder(source))
    test_labels = find_file(label_folder(source, options), EYEPACS_TEST_LABELS)
    if test_labels and (source / "test").is_dir():
        paths["test"] = test_labels
    else:
        lacking = "test folder" if test_labels else EYEPACS_TEST_LABELS
        collector.warn(f"There is no {lacking}, so the test split is not the official one.")
    for split, path in paths.items():
        table = read_label_table(path, ImportOptions(image_col=["image"], label_col=["level"]))
        for line, row in collector.rows(table):
            with collector.row(path, line):
                in_folder = f"{split}/{row['image']}"
                image = collector.find(in_folder if collector.matches(in_folder) else row["image"])
                collector.add(image, row["label"], row["image"].partition("_")[0], split)
    listing = collector.listing(" and ".join(path.name for path in paths.values()))
    return replace(listing, order=tuple("01234"), crop_borders=True)


def read_aptos(source: Path, options: ImportOptions) -> Listing:
    """List APTOS 2019's training images. Its test images have no public labels."""
    images = source / "train_images" if (source / "train_images").is_dir() else source
    path = label_file(source, options, "train.csv")
    columns = ImportOptions(labels=[path], image_col=["id_code"], label_col=["diagnosis"])
    return replace(table_format.read(images, columns), order=tuple("01234"))


def read_adience(source: Path, options: ImportOptions) -> Listing:
    """List Adience's faces, in eight age groups and five given folds. Aligned ones come first."""
    columns = ImportOptions(image_col=["original_image"], label_col=["age"], group_col="user_id")
    collector = Collector(Finder(source))
    is_aligned = any("landmark_aligned_face." in image for image in collector.images)
    prefix = "landmark_aligned_face" if is_aligned else "coarse_tilt_aligned_face"
    other_ages = Counter[str]()
    for fold in range(ADIENCE_FOLDS):
        path = _required_file(label_folder(source, options), f"fold_{fold}_data.txt")
        table = read_label_table(path, columns, "face_id")
        for line, row in collector.rows(table):
            with collector.row(path, line):
                face = clean_id(row["face_id"])
                name = f"{row['group']}/{prefix}.{face}.{row['image']}"
                if ages := _age_group(row["label"], options.map_ages):
                    collector.add(collector.find(name), str(ages), row["group"], fold=str(fold))
                else:
                    other_ages[row["label"] or "empty"] += 1
                    collector.matches(name)  # The image then counts as having a row.
    if other_ages:
        examples = some([f"{age} × {number:,}" for age, number in other_ages.most_common()], 8)
        hint = "" if options.map_ages else " --map-ages keeps those that lie inside a group."
        rows = count(other_ages.total(), "row")
        collector.warn(f"Left out {rows} outside the eight age groups: {examples}.{hint}")
    listing = collector.listing("fold_0_data.txt to fold_4_data.txt")
    return replace(listing, order=[str(ages) for ages in ADIENCE_AGES])


def _age_group(text: str, map_ages: bool) -> tuple[int, int] | None:
    """Find the group that `text` spells or, with `map_ages`, that holds its age or range."""
    if match := re.fullmatch(r"(\d{1,3})|\(\s*(\d{1,3}),\s*(\d{1,3})\s*\)", text):
        first, last = (int(match[1] or match[end]) for end in (2, 3))
        for low, high in ADIENCE_AGES:
            if (first, last) == (low, high) or (map_ages and low <= first <= last <= high):
                return low, high
    return None


def read_aesthetics(source: Path, options: ImportOptions) -> Listing:
    """List Schifanella, Redi and Aiello's Flickr photographs, graded by their median vote."""
    path = label_file(source, options, "beauty-icwsm15-dataset.tsv")
    columns = ImportOptions(image_col=["flickr_photo_id"], label_col=["beauty_scores"])
    table = read_label_table(path, columns, "category")
    collector = Collector(Finder(source))
    by_id = defaultdict(list)  # Flickr names a download <id>_<secret>_<size>.jpg.
    for image in collector.images:
        by_id[re.split("[_.]", image.rpartition("/")[2])[0]].append(image)
    absent = []
    categories = set()
    for line, row in collector.rows(table):
        with collector.row(path, line):
            categories.add(row["category"])
            files = [collector.find(image) for image in by_id[clean_id(row["image"])]]
            if options.category and options.category.lower() != row["category"].lower():
                continue
            if len(files) > 1:
                raise InputError(f"photo {row['image']} could be {some(files)}; keep one")
            if files:
                collector.add(files[0], _median_vote(row["label"]))
            else:
                absent.append(row["image"])
    if options.category and options.category.lower() not in map(str.lower, categories):
        raise InputError(f"--category: {unknown('category', options.category, sorted(categories))}")
    if absent:
        collector.warn(f"Left out {count(len(absent), 'photo')} with no file: {some(absent)}.")
    origin = f"{path.name} (the median vote, rounded up; {options.category or 'all categories'})"
    return replace(collector.listing(origin), order=tuple("12345"), protocol=Protocol(partitions=5))


def _median_vote(text: str) -> str:
    votes = [vote.strip() for vote in text.split(",")]
    if not set(votes) <= set("12345"):
        raise InputError(f"expected votes from 1 to 5, such as 3,4,3, not {text!r}")
    return str(math.ceil(statistics.median(map(int, votes))))


def read_historical(source: Path, options: ImportOptions) -> Listing:
    """List Palermo, Hays and Efros's historical colour photographs: one folder per decade."""
    roots = (path for name in (*DECADES, "imgs/decade_database") for path in source.glob(name))
    listing = folders.read(next(roots, source), options)
    order = [f"{decade}s" for decade in range(1930, 1980, 10)]
    return replace(listing, origin="decade folders", order=order, protocol=HISTORICAL_PROTOCOL)


def label_folder(source: Path, options: ImportOptions) -> Path:
    """Find the folder of the label files. --labels may name one of them, or the folder."""
    given = next(iter(options.tables), source)
    if not given.exists():
        raise InputError(f"{given} does not exist. Check the path after --labels.")
    return given if given.is_dir() else given.parent


def find_file(folder: Path, name: str) -> Path | None:
    """Look for a file, or else its zip, up to two levels down, as archives have own folders."""
    patterns = ("*/" * depth + name + end for end in ("", ".zip") for depth in range(3))
    paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return next((path for path in paths if path.is_file()), None)


def label_file(source: Path, options: ImportOptions, name: str) -> Path:
    """Return the file that --labels names, or else find the one called `name`."""
    if options.tables and options.tables[0].is_file():
        return options.tables[0]
    return _required_file(label_folder(source, options), name)


def _required_file(folder: Path, name: str) -> Path:
    if path := find_file(folder, name):
        return path
    raise InputError(f"{folder} holds no {name}. Say where it is with --labels.")
