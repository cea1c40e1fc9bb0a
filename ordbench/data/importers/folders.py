"""Lists images in folders, of which one level holds the ranks and others splits or patients."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ordbench.data.building.ranks import has_numeric_order, ranks_in_order
from ordbench.data.image_files import images_among, without_originals
from ordbench.data.importers.grouping import (
    FEWEST_GROUPS,
    are_batch_names,
    are_sides,
    are_subject_names,
)
from ordbench.data.importers.split_names import (
    folder_at,
    folder_levels,
    split_readings,
    unclear_splits,
    with_path_splits,
)
from ordbench.data.listing import LATER, Item, Listing, files_under
from ordbench.data.options import ImportOptions, exclude_flags
from ordbench.errors import InputError, count, several_readings, some

_RANK = re.compile(r"(?i)(score|grade|stage|level|class|rank|label|severity|kl|age)[ _-]?\d+")
Levels = Mapping[int, Counter[str]]
"""For some levels of folders, the number of images under each name."""


def read(source: Path, options: ImportOptions) -> Listing:
    return read_level(source, options, files_under(source))[0]


def read_level(source: Path, options: ImportOptions, files: Sequence[str]) -> tuple[Listing, int]:
    """List the images, and return the --rank-level that says the same."""
    files = [name for name in files if not options.excludes(name)]
    images = without_originals(images_among(files, source))
    inside = images if options.label_pattern else [name for name in images if "/" in name]
    items, split_level = with_path_splits([Item(n, source / n, LATER) for n in inside], options)
    if options.label_pattern:
        return Listing(items, origin="the files' paths"), 0
    levels = {k: names for k, names in enumerate(folder_levels(inside)) if k != split_level}
    if not levels:
        raise _no_ranks(source, files, images)
    varying = _varying(levels, items)
    level = options.rank_level - 1 if options.rank_level else _rank_level(varying, inside, options)
    if level not in levels:
        raise InputError(f"--rank-level: {source} has no rank folders at level {level + 1}.")
    ranked = [replace(i, label=name) for i in items if (name := folder_at(i.image, level))]
    kept = {item.split for item in ranked}
    if split_level is not None and (lost := [i.image for i in items if i.split not in kept]):
        folder = folder_at(lost[0], split_level)
        problem = f"the split {folder} has {count(len(lost), 'image')}, but no rank folders"
        raise several_readings(problem, {"without it, as it has no labels": exclude_flags(folder)})
    items = ranked
    warnings = []
    if rest := sorted(set(files) - {item.image for item in items}):
        left_out = count(len(rest), "file")
        warnings.append(f"Left out {left_out} other than images in rank folders: {some(rest)}.")
    above = {k: names for k, names in varying.items() if k < level}
    for names in above.values() if split_level is None else ():
        if _may_be_splits(names, options):
            raise unclear_splits(names, options, "folders")
    clues = {
        f"folders such as {min(names)}": {i.image: folder_at(i.image, outer) for i in items}
        for outer, names in above.items()
        if _are_patients(names)
    }
    return Listing(items, warnings=warnings, origin="rank folders", clues=clues), level + 1


def _varying(levels: Levels, items: Sequence[Item]) -> Levels:
    """Keep the levels that most images have, and whose folders differ within a split."""
    full = {k: names for k, names in levels.items() if names.total() >= 0.9 * len(items)}
    places = {(item.split, item.fold, item.image.rpartition("/")[0] + "/") for item in items}
    splits = len({(split, fold) for split, fold, _ in places})
    varying = {
        level: names
        for level, names in full.items()
        if len({(split, fold, folder_at(path, level)) for split, fold, path in places}) > splits
    }
    last = max(full, default=min(levels))
    return varying or {last: levels[last]}


def _rank_level(levels: Levels, images: Sequence[str], options: ImportOptions) -> int:
    """Find the only level that can hold the ranks, or refuse."""
    if options.order:
        listed = [*options.order, *options.drop]
        fitting = [k for k, n in levels.items() if ranks_in_order(n, listed).keys() == n.keys()]
    else:
        fitting = [k for k, names in levels.items() if all(map(_RANK.fullmatch, names))]
    if not fitting:
        folders = {tuple(image.split("/")[:-1]) for image in images}

        def recurs(level: int) -> bool:
            """Ranks recur under the folders above them, and patients within a rank do not."""
            above = [k for k in levels if k < level]
            places = {(*(f[k] for k in above), f[level]) for f in folders if f[level:]}
            return not above or len(places) >= 1.5 * len(levels[level])

        fitting = [k for k, names in levels.items() if _may_be_ranks(names) and recurs(k)]
        fitting = [k for k in fitting if not are_sides(levels[k])] or fitting
    if len(fitting) == 1:
        return fitting[0]
    readings: dict[str, list[str]] = {}
    for level in fitting or levels:
        text, flags = describe_level(levels[level]), ["--rank-level", str(level + 1)]
        if unclear := [n for k, n in levels.items() if k < level and _may_be_splits(n, options)]:
            ways = split_readings(unclear[0], options, "folders", flags)
            readings |= {f"{text}, and {way}": more for way, more in ways.items()}
        else:
            readings[text] = flags
    problem = (
        "several levels of folders may be the ranks"
        if fitting
        else "the folders look like patients or batches, so give the labels with --labels or "
        "--label-pattern. If they are the ranks after all, that needs a flag"
    )
    raise several_readings(problem, readings)


def describe_level(names: Counter[str]) -> str:
    sizes = some([f"{name} ({number:,})" for name, number in sorted(names.items())])
    order = "" if has_numeric_order(names) else " (list them with --order)"
    return f"the folders {sizes} are the {count(len(names), 'rank')}{order}"


def _may_be_ranks(names: Counter[str]) -> bool:
    """Rule out folders such as case_02 and Base11, and many numbers with hardly an image each."""
    if are_subject_names(names) or are_batch_names(names) or _are_serial_numbers(names):
        return False
    are_long = all(re.fullmatch(r"\D*\d{3,}", name) for name in names)
    return len(names) <= 10 or not (are_long or names.total() < 3 * len(names))


def _are_serial_numbers(names: Counter[str]) -> bool:
    """Say whether the names count as ids do, from 001 or from 101, and not as grades or years."""
    found = [re.fullmatch(r"\D*(\d{3,18})", name) for name in names]
    numbers = sorted(int(match[1]) for match in found if match)
    if len(numbers) < max(len(names), 3) or 1800 <= numbers[0] <= 2100:
        return False
    return numbers[-1] - numbers[0] < 2 * len(numbers)


def _are_patients(names: Counter[str]) -> bool:
    is_numbered = has_numeric_order(names) or are_subject_names(names)
    is_enough = len(names) > FEWEST_GROUPS or (len(names) == FEWEST_GROUPS and is_numbered)
    return is_enough and not are_batch_names(names)


def _may_be_splits(names: Counter[str], options: ImportOptions) -> bool:
    """Say whether folders above the ranks are unexplained, as two or three plain words are."""
    is_explained = _are_patients(names) or are_batch_names(names) or are_sides(names)
    return not (is_explained or options.splits_anew or options.splits)


def _no_ranks(source: Path, files: Sequence[str], images: Sequence[str]) -> InputError:
    if files and not images:
        endings = Counter(PurePosixPath(name).suffix or "no extension" for name in files)
        return InputError(
            f"{source} holds no image in a format that can be read. Its files end in "
            f"{some([ending for ending, _ in endings.most_common()])}. Convert them to PNG."
        )
    return InputError(
        f"{source} has no rank folders with images in them. Put each rank's images in a folder of "
        "its own, give a table with --labels, or read labels from the names with --label-pattern."
    )
