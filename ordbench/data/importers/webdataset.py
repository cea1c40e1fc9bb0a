"""Lists other people's WebDataset shards. Short text members and JSON fields are the columns.

WebDataset reads streams that we open, with no decoder, so it runs no shell and unpickles nothing.
"""

import gzip
import json
import re
import shutil
import tarfile
import tempfile
import weakref
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from ordbench.data import listing
from ordbench.data.image_files import is_common, is_image
from ordbench.data.importers.detection import TAR_SUFFIXES
from ordbench.data.importers.grouping import is_subject_column
from ordbench.data.importers.label_tables.collector import require_values
from ordbench.data.importers.label_tables.columns import USUAL_NAMES, find_columns
from ordbench.data.importers.label_tables.table import split_of
from ordbench.data.importers.split_names import named_splits
from ordbench.data.listing import LATER, Item, Listing, Member, Split, split_named
from ordbench.data.options import ImportOptions
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, count, some
from ordbench.files import make_cache_folder, naming_a_full_disk
from ordbench.text import decode_text

_MOST_TEXT_BYTES = 200
_MOST_JSON_BYTES = 10_000_000
_MOST_FIELD_LENGTH = 1000
Sample = dict[str, Member]
"""A sample's members, by extension."""


def read(source: Path, options: ImportOptions) -> Listing:
    root = source if source.is_dir() else source.parent
    names = listing.files_under(source) if source.is_dir() else [source.name]
    shards = [name for name in names if name.lower().endswith(TAR_SUFFIXES) or source.is_file()]
    items = []
    problems = []
    roles: dict[str, str] = {}
    warnings: list[str] = []
    read_shards = {shard: _samples(root / shard) for shard in shards}
    splits = _splits_of_shards({shard: len(read_shards[shard]) for shard in shards}, options)
    clues: dict[str, dict[str, str]] = defaultdict(dict)
    for shard, samples in read_shards.items():
        for key, sample, fields in samples:
            place = f"{root / shard}: {key}"
            extension = _image_extension(sample, options, place)
            if extension and fields and not roles:
                roles, warnings = _roles(fields, options, place)
            row = {"label": LATER if options.label_pattern else ""}
            row |= {role: fields.get(name, "") for role, name in roles.items()}
            label, group, fold = row["label"], row.get("group"), row.get("fold")
            try:
                if extension is None:
                    raise InputError("the sample has no image")
                require_values("the sample", label=label, group=group, fold=fold)
                image = f"{shard}/{key}.{extension}"
                split = split_of(row, splits.get(shard))
                items.append(Item(image, sample[extension], label, group, split, fold))
                for name in fields.keys() - roles.values():
                    clues[name][image] = fields[name]
            except InputError as problem:
                problems.append(f"{place}: {problem}")

    if not items and not problems:
        raise InputError(f"{source} has no tar file with images in it.")
    listing.require_utf8([text for i in items for text in (i.label, i.group or "")], source)
    used = ", ".join(f"{role}: {name}" for role, name in roles.items())
    origin = f"{count(len(shards), 'WebDataset shard')} ({used})"
    likely = {
        f"the field {n!r}": c for n, c in sorted(clues.items()) if is_subject_column(n, c.values())
    }
    return Listing(items, problems, warnings, origin, clues=likely)


def _splits_of_shards(sizes: dict[str, int], options: ImportOptions) -> dict[str, Split]:
    """Read the splits from the shards' paths, without their numbers."""
    names = {s: re.sub(r"(?i)[\W_]*\d*\.(tar|tar\.gz|tgz)$", "", s) or s for s in sizes}
    if all(splits := [split_named(name) for name in names.values()]) and not options.splits:
        return {shard: split for shard, split in zip(names, splits, strict=True) if split}
    totals = Counter[str]()
    for shard, name in names.items():
        totals[name] += sizes[shard]
    named = named_splits(totals, options, "shards")
    return {shard: named[name] for shard, name in names.items() if name in named}


def _roles(
    fields: dict[str, str], options: ImportOptions, place: str
) -> tuple[dict[str, str], list[str]]:
    """Name each role's field. WebDataset's `cls` is the label, unless a field is called that."""
    header = list(fields)
    rivals = [name for name in header if bare_name(name) in USUAL_NAMES["label"][0].split()]
    has_rivals = not options.label_col and "cls" in fields and rivals
    if has_rivals and not {"label", "grade"} & {*map(bare_name, rivals)}:
        options = replace(options, label_col=["cls"])
    wanted = [role for role in USUAL_NAMES if role != "image"]
    found, warnings = find_columns(header, [*fields.values()], options, place, ["label"], wanted)
    roles = {role: header[index] for role, index in found.items()}
    if has_rivals and "label" in roles:
        unused = [name for name in ("cls", *rivals) if name != roles["label"]]
        warnings.append(
            f"The labels are from {roles['label']}, not {some(unused)}. See --label-col."
        )
    return roles, warnings


def _samples(path: Path) -> list[tuple[str, Sample, dict[str, str]]]:
    """Return each sample's key, members and fields. The images stay on disk."""
    from webdataset.tariterators import group_by_keys, tar_file_expander  # It imports torch.

    files = members(path)
    keys = dict(_keys(files))
    samples: dict[str, Sample] = defaultdict(dict)
    for name, (key, extension) in keys.items():
        samples[key][extension] = files[name]

    def is_text(name: str) -> bool:
        most = _MOST_JSON_BYTES if name.endswith("json") else _MOST_TEXT_BYTES
        return name in keys and not is_image(name) and files[name].size <= most

    fields: dict[str, dict[str, str]] = defaultdict(dict)
    with next((member.tar for member in files.values()), path).open("rb") as stream:
        source = {"url": path.name, "stream": stream}
        texts = tar_file_expander([source], select_files=is_text, rename_files=_without_dot)
        # A sample comes in several parts if its members are not next to each other.
        for part in group_by_keys(texts, keys.get, lcase=False):
            for extension in filter(samples[part["__key__"]].__contains__, part):
                fields[part["__key__"]] |= _fields(extension, decode_text(part[extension]))
    return [(key, sample, fields[key]) for key, sample in samples.items()]


def _keys(names: Collection[str]) -> Iterator[tuple[str, tuple[str, str]]]:
    """Split each name into key and extension. WebDataset's own rule would merge dotted names.

    The key is the longest part of the name, up to a dot, that an image shares with a non-image.
    """

    def stems(name: str) -> Iterator[str]:
        while "." in name.rpartition("/")[2]:
            yield (name := name.rpartition(".")[0])

    shared = {stem for name in names if is_image(name) for stem in stems(name)}
    shared &= {stem for name in names if not is_image(name) for stem in stems(name)}
    for name in names:
        if candidates := list(stems(name)):
            key = next((stem for stem in candidates if stem in shared), candidates[0])
            yield name, (key, name[len(key) + 1 :])


def _fields(extension: str, text: str) -> dict[str, str]:
    if not extension.endswith("json"):
        return {extension: text.strip()}
    try:
        content = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return {}  # The sample is then reported as lacking its label.
    pairs = content.items() if isinstance(content, dict) else [(extension, content)]
    return {k: v.strip() for k, v in pairs if isinstance(v, str) and len(v) <= _MOST_FIELD_LENGTH}


def _image_extension(sample: Sample, options: ImportOptions, place: str) -> str | None:
    if asked := options.columns.get("image"):
        return asked if asked in sample else None
    images = [extension for extension in sample if is_image(extension)]
    images = [extension for extension in images if is_common(extension)] or images
    if len(images) > 1:
        raise InputError(f"{place}: the image could be {some(images)}. Choose with --image-col.")
    return images[0] if images else None


def members(path: Path) -> dict[str, Member]:
    """Locate a tar's files. Refuse a cut or damaged tar, which readers take for a short one."""
    try:
        plain, owner = _uncompressed(path)
        with tarfile.open(plain, "r:") as tar, plain.open("rb") as raw:
            infos = [info for info in tar if info.isfile() and not info.issparse()]
            raw.seek(tar.offset)
            if raw.read(2 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it stops before its end marker")
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    files = {}
    for info in infos:
        if (name := _without_dot(info.name)) in files:
            raise InputError(f"{path} holds {name!r} twice, so its samples cannot be told apart.")
        if not any(map(listing.is_clutter, name.split("/"))):
            files[name] = Member(plain, info.offset_data, info.size, owner)
    listing.require_utf8(list(files), path)
    return files


def _without_dot(name: str) -> str:
    return name.removeprefix("./")


class _Owner:
    """Keeps an unpacked tar on disk for as long as any member refers to this."""


def _uncompressed(path: Path) -> tuple[Path, _Owner | None]:
    """Unpack a gzipped tar into the cache, so that its images can be read in any order."""
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path, None
    folder = Path(tempfile.mkdtemp(prefix="unpacked-", dir=make_cache_folder()))
    owner = _Owner()
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    with (
        naming_a_full_disk(folder.parent, f"{path} is unpacked there; see ORDBENCH_CACHE."),
        gzip.open(path) as packed,
        (folder / "shard.tar").open("wb") as unpacked,
    ):
        shutil.copyfileobj(packed, unpacked)
    return folder / "shard.tar", owner
