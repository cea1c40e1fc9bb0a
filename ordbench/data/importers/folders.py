"""SOURCE/<rank>/… or SOURCE/<split>/<rank>/…"""

from pathlib import Path

from ordbench.data.listing import SPLIT_NAMES, Item, Labels, Listing, files_under, is_image
from ordbench.errors import InputError, count, some


def read(source: Path, labels: Labels) -> Listing:
    files = files_under(source)
    images = [path for path in files if is_image(path)]
    top = {path.parts[0] for path in images if len(path.parts) > 1}
    splits = {name for name in top if name.lower() in SPLIT_NAMES}
    if splits and splits != top:
        raise InputError(
            f"{source} mixes split folders ({some(sorted(splits))}) with others "
            f"({some(sorted(top - splits))}). Keep only train, val and test there, or use --labels."
        )
    depth = 1 if splits else 0
    items = [
        Item(
            path.as_posix(),
            source / path,
            label=path.parts[depth],
            split=SPLIT_NAMES[path.parts[0].lower()] if splits else None,
        )
        for path in images
        if len(path.parts) > depth + 1
    ]
    if not items:
        raise InputError(
            f"{source} has no rank folders with images in them. "
            "Put each rank's images in a folder of its own, or give a table with --labels."
        )
    warnings = []
    if rest := sorted({path.as_posix() for path in files} - {item.image for item in items}):
        warnings.append(
            f"Left out {count(len(rest), 'file')}, not an image in a rank folder: {some(rest)}."
        )
    return Listing(items, warnings=warnings, origin="rank folders")
