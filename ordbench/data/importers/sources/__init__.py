"""Lists whatever a user gives as a source: a folder, a file, a zip file or a known name."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers import list_source
from ordbench.data.importers.detection import without_wrapper
from ordbench.data.importers.sources import archives, download, embedded
from ordbench.data.listing import Listing
from ordbench.data.options import ImportOptions
from ordbench.data.table_files import frame_as_csv
from ordbench.errors import InputError
from ordbench.files import make_cache_folder
from ordbench.remote import locate


@contextmanager
def listed(source: str, options: ImportOptions, note: Callable[[str], None]) -> Iterator[Listing]:
    """Yield the source's listing, whose files exist while the block runs."""
    if not isinstance(path := locate(source), Path):
        raise InputError(f"{source} is a URL. Download it, and give its path.")
    credit = ""
    if source in download.MD5 and not path.exists():
        credit = download.CREDIT
        note(credit)
        by_hand = f"Or fetch {source}.npz yourself, and give its path."
        path = download.medmnist_download(source).fetch(by_hand, note)
    shown: dict[str, str] = {}

    def scratch(shown_as: str) -> Path:
        made = tempfile.TemporaryDirectory(prefix="unpacked-", dir=make_cache_folder())
        shown[f"{stack.enter_context(made)}/"] = shown_as
        shown[made.name] = shown_as.removesuffix("/")
        return Path(made.name)

    def as_shown(text: str) -> str:
        """Name what the user gave in place of a scratch folder."""
        for folder, name in shown.items():
            text = text.replace(folder, name)
        return text

    with ExitStack() as stack:
        try:
            folder = top = path
            if path.suffix.lower() == ".zip" and path.is_file():
                archives.extract(path, folder := scratch(f"{source}/"))
                top = without_wrapper(folder)
            tables = [_found(table, path, folder, top) for table in options.tables]
            frames = [table for table in options.labels if not isinstance(table, Path)]
            orders: list[list[str]] = []
            if frames:
                tables = [scratch("") / "the DataFrame"]
                tables[0].write_bytes(frame_as_csv(frames[0]))
            elif top.exists() and options.format in (None, "table"):
                parquet = [file for t in tables or [top] for file in embedded.files_with_images(t)]
                if parquet:
                    tables, orders = embedded.unpack(parquet, top := scratch(f"{source}/"))
            listing = list_source(top, replace(options, labels=tables))
            if shown:  # These are kept in the manifest.
                items = [replace(item, row=as_shown(item.row)) for item in listing.items]
                listing = replace(listing, items=items, problems=[*map(as_shown, listing.problems)])
            for order in orders:
                if {item.label for item in listing.items} <= set(order):
                    kept = [name for name in order if name not in options.drop]
                    listing = replace(listing, order=kept)
            yield replace(listing, note=credit)
        except InputError as error:
            raise InputError(as_shown(str(error))) from None


def _found(table: Path, source: Path, folder: Path, top: Path) -> Path:
    """Look for a table in the source too, which is the only place for one in a zip file."""
    inside = table.relative_to(source) if table.is_relative_to(source) else table
    return next((p for p in (table, folder / inside, top / table) if p.exists()), table)
