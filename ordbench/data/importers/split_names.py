"""Reads splits and folds from the names of folders, files and tables, or refuses to drop them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ordbench.data.listing import (
    SPLIT_NAMES,
    Item,
    Split,
    split_named,
    splits_among,
    words_of,
)
from ordbench.data.options import ImportOptions, exclude_flags
from ordbench.errors import InputError, count, several_readings, some

MOST_SPLIT_NAMES = 12
"""Among more names, such as those of patients, one that sounds like a split is chance."""
_HELD_OUT = {"holdout", "heldout", "hold", "held", "eval", "evaluation", "unseen", "external"}
_HELD_IN = {"crossval", "cv", "learn", "learning", "development", "derivation", "tune", "tuning"}
_FOLD = re.compile(r"(?i)(?:.*[\W_])?fold[\W_]?(\d+)(?:[\W_].*)?")


def named_splits(names: Mapping[str, int], options: ImportOptions, kind: str) -> dict[str, Split]:
    """Give all names their splits, or none. Refuse if only some of them speak of a split.

    Args:
        names: The number of images under each name.
        options: The user's flags.
        kind: What has these names, such as "folders".
    """
    named = known_splits(names, options)
    speaks = any(split_named(n) or {*words_of(n)} & (_HELD_OUT | _HELD_IN) for n in names)
    if named.keys() == names.keys():
        return named
    if not (named or speaks) or not 1 < len(names) <= MOST_SPLIT_NAMES:
        return {}
    if options.splits_anew:
        return dict.fromkeys(names, "train")
    raise unclear_splits(names, options, kind)


def known_splits(names: Iterable[str], options: ImportOptions) -> dict[str, Split]:
    """Pick the names that --splits explains, or that are usual for a split."""
    told = options.named_splits()
    names = set(names)
    return splits_among(names) | {n: told[n.casefold()] for n in names if n.casefold() in told}


def unclear_splits(
    names: Mapping[str, int], options: ImportOptions, kind: str, flags: Sequence[str] = ()
) -> InputError:
    problem = f"the {kind} {some(sorted(names))} may be splits"
    return several_readings(problem, split_readings(names, options, kind, flags))


def split_readings(
    names: Mapping[str, int], options: ImportOptions, kind: str, flags: Sequence[str]
) -> dict[str, list[str]]:
    """Offer to take the names for splits, or to split anew. Each reading starts with `flags`."""
    known = known_splits(names, options)
    guessed = {name: known.get(name) or split_named(name) or "train" for name in sorted(names)}
    others = sorted(names.keys() - known.keys(), key=lambda name: (names[name], name))
    held_out = [name for name in others if _HELD_OUT.intersection(words_of(name))]
    if "test" not in guessed.values():
        guessed |= dict.fromkeys(held_out or others[:1], "test")
    if "train" not in guessed.values():
        guessed[max(guessed, key=names.__getitem__)] = "train"
    meaning = some([f"{n} ({names[n]:,}) is {split}" for n, split in guessed.items()], 6)
    told = [name for name in guessed if SPLIT_NAMES.get(name.lower()) != guessed[name]]
    pairs = (word for name in told for word in ("--splits", f"{name}={guessed[name]}"))
    readings = {meaning: [*flags, *pairs]}
    if kind == "folders" and "train" in known.values():
        readings[f"without {some(others)}"] = exclude_flags(*others)
    anew = f"all {count(sum(names.values()), 'image')} are pooled and split anew"
    readings[anew] = [*flags, "--partitions", "1"]
    return readings


def named_folds(names: Iterable[str]) -> dict[str, str]:
    """Read fold_0, fold_1 and so on, if all names are such and of different folds."""
    names = set(names)
    folds = {name: match[1] for name in names if (match := _FOLD.fullmatch(name))}
    return folds if len(set(folds.values())) == len(names) > 1 else {}


def folder_levels(images: Iterable[str]) -> list[Counter[str]]:
    """Count the images under each folder's name, for each level from the top."""
    levels: list[Counter[str]] = []
    for folder, number in Counter(image.rpartition("/")[0] for image in images).items():
        for level, name in enumerate(folder.split("/") if folder else ()):
            if level == len(levels):
                levels.append(Counter())
            levels[level][name] += number
    return levels


def folder_at(image: str, level: int) -> str:
    """Name an image's folder at this level from the top. It is empty if the image lies higher."""
    folders = image.split("/")[:-1]
    return folders[level] if level < len(folders) else ""


def with_path_splits(
    items: Sequence[Item], options: ImportOptions
) -> tuple[list[Item], int | None]:
    """Take splits or folds from the images' paths. Return the level of folders that gave them."""
    for level, names in enumerate(folder_levels(item.image for item in items)):
        if level + 1 == options.rank_level or (level and len(names) == 1):
            continue
        if folds := named_folds(names):
            return [replace(i, fold=folds.get(folder_at(i.image, level))) for i in items], level
        if splits := named_splits(names, options, "folders"):
            return [replace(i, split=splits.get(folder_at(i.image, level))) for i in items], level
    if all(split_named(PurePosixPath(item.image).stem) for item in items):  # As in test_17.png.
        named = [replace(i, split=split_named(PurePosixPath(i.image).stem)) for i in items]
        if len({item.split for item in named}) > 1:
            return named, None
    return list(items), None
