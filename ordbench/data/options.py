"""The options of `ordbench shard`, which say how to list, frame and split a source's images."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Interval

from ordbench.arguments import GivenAs, Location, Names, Options, Repeated, each
from ordbench.data.listing import SPLIT_NAMES, Protocol, Split
from ordbench.errors import InputError, shown

if TYPE_CHECKING:
    from pandas import DataFrame

Fit = Literal["stretch", "crop", "pad"]
Steps = Literal["consecutive", "numeric"]
Bits = Annotated[int | None, Interval(ge=8, le=16)]
Page = Annotated[int | None, Ge(1)]
LARGEST_SIDE = 4096


def parse_size(size: str | int | tuple[int, int]) -> tuple[int, int]:
    """Read 64, "48x96" or (48, 96) as (height, width)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple) else str(size)
    if match := re.fullmatch(r"(\d{1,9})(?: ?[xX×] ?(\d{1,9}))?", text.strip()):
        sides = int(match[1]), int(match[2] or match[1])
        if 1 <= min(sides) <= max(sides) <= LARGEST_SIDE:
            return sides
    raise InputError(
        f"--size: give a side from 1 to {LARGEST_SIDE}, or a height and a width as in 64x128 "
        f"(got {size!r})"
    )


def exclude_flags(*names: str) -> list[str]:
    """Write the flags that leave out these files or folders, even if their names hold * ? or [."""
    return [word for name in names for word in ("--exclude", glob.escape(name))]


def _paths_or_frame(given: object) -> list[Any]:
    from pandas import DataFrame

    from ordbench.files import user_path

    if isinstance(given, DataFrame):
        return [given]
    if not isinstance(given, str | Path | Sequence):
        raise InputError(f"--labels: give a path, paths or a DataFrame (got {shown(given)})")
    return [user_path(table) for table in each(given)]


@dataclass(frozen=True)
class ImportOptions(Options):
    """Where an option is None, the source's format decides."""

    format: Annotated[str | None, "One of `ordbench list formats`. By default it is detected."] = (
        None
    )
    skip_bad: Annotated[bool, "Leave out and record the images that cannot be imported."] = False
    overwrite: Annotated[
        bool, "Replace a data set that is already there, and for `init` the sweep file too."
    ] = False
    exclude: Annotated[
        Repeated, "Leave out the files or folders of this name, which may hold * and ?. Repeatable."
    ] = ()
    size: Annotated[
        str | int | tuple[int, int] | None,
        "Resize every image to a square with this side, or to HEIGHTxWIDTH.",
    ] = None
    fit: Annotated[
        Fit | None,
        "How other shapes get that size. By default pad, unless stretching changes little.",
    ] = None
    crop_borders: Annotated[
        bool | None, "Cut black borders first. By default only for eyepacs."
    ] = None
    bits: Annotated[
        Bits,
        "The depth that 16-bit files really use. By default the brightest pixel of all decides.",
    ] = None
    page: Annotated[
        Page, "The page to read of a file that is a stack of pages or frames, from 1."
    ] = None

    labels: Annotated[
        Sequence["Path | DataFrame"],
        GivenAs(list[str] | Any, _paths_or_frame),
        "A label table, by default labels.csv in the source. Repeat it for one per split.",
    ] = ()
    order: Annotated[Names, "The labels from lowest to highest, as a,b,c."] = ()
    bins: Annotated[Names, "Cut numeric labels into ranks at these values, as 1.5,2.5."] = ()
    drop: Annotated[
        Names, 'Leave out the images with these labels, such as a code for "not graded".'
    ] = ()
    steps: Annotated[
        Steps | None, "Make uneven labels consecutive ranks, or keep their numeric distances."
    ] = None
    rank_level: Annotated[
        int | None, Ge(1), "Which level of folders holds the ranks, from 1 at the top."
    ] = None
    image_col: Annotated[
        Repeated, "The table's column of image names. Repeat it for several images in a row."
    ] = ()
    label_col: Annotated[
        Repeated, "The table's column of labels. Repeat it for several images, or raters."
    ] = ()
    combine: Annotated[
        Literal["median"] | None, "Give an image with several grades their median, rounded up."
    ] = None
    partial_names: Annotated[
        bool, "Accept a file whose name holds the table's name for it, or is part of that."
    ] = False
    label_pattern: Annotated[
        str | None, "A regular expression that finds the label in a file name."
    ] = None
    category: Annotated[str | None, "For aesthetics, keep only this category."] = None
    map_ages: Annotated[bool, "For adience, also keep the ages that lie inside an age group."] = (
        False
    )

    group_col: Annotated[str | None, "The table's column of patients or subjects."] = None
    group_pattern: Annotated[
        str | None, "A regular expression that finds the patient in a file name."
    ] = None
    no_groups: Annotated[
        bool, "Make each image its own group, even if the source seems to show patients."
    ] = False
    splits: Annotated[
        Repeated, "The split that a folder, table or cell stands for, as holdout=test. Repeatable."
    ] = ()
    split_col: Annotated[str | None, "The table's column of train, val and test."] = None
    fold_col: Annotated[str | None, "The table's column of given folds."] = None
    folds: Annotated[int | None, Interval(ge=2, le=100), "Make this many folds."] = None
    partitions: Annotated[
        int | None, Interval(ge=1, le=100), "Make this many random partitions."
    ] = None
    test_share: Annotated[
        float | None, "The fraction of the images for a test split that is made. By default 0.2."
    ] = None
    val_share: Annotated[float | None, "The same for a validation split. By default 0.1."] = None
    seed: Annotated[int, Ge(0), "The seed of the splits that are made."] = 0
    allow_leakage: Annotated[
        bool, "Accept groups or copies in two splits, and other signs of leakage."
    ] = False
    test_only: Annotated[bool, "Make all images test images, as a cohort for `evaluate`."] = False
    like: Annotated[Location | None, "Take the size, framing and ranks from this data set."] = None

    def __post_init__(self) -> None:
        """Refuse flags that contradict each other, before any file is read."""
        if self.size is not None:
            parse_size(self.size)
        self.named_splits()
        if self.like and (self.size or self.fit or self.crop_borders is not None):
            raise InputError("--like sets --size, --fit and --crop-borders. Leave them out.")
        if self.bins and self.order:
            raise InputError("--bins and --order both say what the ranks are. Give one.")
        if self.label_col and self.label_pattern:
            raise InputError("--label-col and --label-pattern both name the labels. Give one.")
        if self.group_col and self.group_pattern:
            raise InputError("--group-col and --group-pattern both name the groups. Give one.")
        if self.no_groups and (self.group_col or self.group_pattern):
            raise InputError("--no-groups contradicts --group-col and --group-pattern. Give one.")
        if self.split_col and self.fold_col:
            raise InputError("--split-col and --fold-col are two protocols. Give one.")
        if self.test_only and (self.folds or self.partitions or self.test_share or self.val_share):
            raise InputError("--test-only makes no splits. Leave out the flags for them.")
        if self.folds and self.partitions:
            raise InputError("--folds and --partitions are two protocols. Give one.")
        if self.folds and self.test_share is not None:
            raise InputError("with --folds each fold is a test split. Leave out --test-share.")

    @property
    def tables(self) -> list[Path]:
        """The files of the label tables. Importers get a DataFrame as a file too."""
        return [table for table in self.labels if isinstance(table, Path)]

    @property
    def columns(self) -> Mapping[str, str]:
        """The name of each role's first column, where the user gave one."""
        names = {
            "image": next(iter(self.image_col), None),
            "label": next(iter(self.label_col), None),
            "group": self.group_col,
            "split": self.split_col,
            "fold": self.fold_col,
        }
        return {role: name for role, name in names.items() if name is not None}

    @property
    def splits_anew(self) -> bool:
        """Whether the splits that the source gives are to be ignored."""
        return bool(self.folds or self.partitions or self.test_only)

    def named_splits(self) -> dict[str, Split]:
        """Return the split that each name in --splits stands for, by the name in lower case."""
        splits = {}
        for pair in self.splits:
            name, equals, split = pair.rpartition("=")
            if not equals or split.lower() not in SPLIT_NAMES:
                raise InputError(
                    "--splits: give a name and train, val or test, as in holdout=test "
                    f"(got {pair!r})"
                )
            splits[name.casefold()] = SPLIT_NAMES[split.lower()]
        return splits

    def excludes(self, name: str) -> bool:
        """Say whether --exclude matches a file's path, its name, or a folder on its path."""
        if not (patterns := [pattern for pattern in self.exclude if pattern.strip("./")]):
            return False
        path = PurePosixPath(name)
        return any(place.match(p) for place in (path, *path.parents[:-1]) for p in patterns)

    def protocol(self, default: Protocol) -> Protocol:
        """Apply the options about splits to the protocol of the source's format."""
        if self.test_only:
            return Protocol(test_only=True)
        if self.folds or self.partitions:
            default = replace(default, folds=self.folds, partitions=self.partitions)
        test_share = default.test_share if self.test_share is None else self.test_share
        val_share = default.val_share if self.val_share is None else self.val_share
        if not (0 < val_share < 1 - test_share < 1):
            raise InputError("--test-share and --val-share have to be above 0, and sum to below 1.")
        return replace(default, test_share=test_share, val_share=val_share)


DEFAULT_OPTIONS = ImportOptions()
