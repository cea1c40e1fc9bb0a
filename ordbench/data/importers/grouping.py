"""Keeps together the images that seem to be of one patient, where the user has named no groups."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from ordbench.data.building.splits import linked
from ordbench.data.decoding import patient_id
from ordbench.data.image_files import is_common
from ordbench.data.importers.split_names import folder_at, folder_levels
from ordbench.data.listing import Item, Listing, words_of
from ordbench.errors import count

FEWEST_GROUPS = 3
"""Fewer could not fill three splits."""
_SUBJECTS = {
    *("patient", "pat", "pt", "pid", "subject", "subj", "sub", "person", "participant", "case"),
    *("individual", "donor", "animal", "mouse", "mrn", "study", "exam", "accession", "series"),
    *("lesion", "slide", "specimen", "video", "volunteer"),
}
_ID_WORDS = {"id", "uid", "no", "nr", "num", "number", "code", "name", "instance"}
_NO_SUBJECTS = {"rater", "reader", "grader", "annotator", "worker", "class", "category", "label"}
_SUBJECT = re.compile(rf"(?i)(?<![a-z])({'|'.join(sorted(_SUBJECTS))})[ _-]?(id[ _-]?)?\d+")
_BATCH = re.compile(r"(?i).*(base|batch|part|chunk|disc|disk|images|site|folder)[ _-]?\d+")
_SIDE = re.compile(
    r"(?i)(?<![a-z])(left|right|lt|rt|le|re|od|os|l|r)(?:_?(?:cc|mlo)|eye)?(?![a-z])"
)


def is_subject_column(name: str, cells: Collection[str]) -> bool:
    """Say whether a column such as case_id may name patients, by its name and its cells."""
    words = {re.sub("(?<=...)id$", "", word) for word in words_of(name)}
    distinct = len(set(cells) - {""})
    if words & _NO_SUBJECTS or distinct < FEWEST_GROUPS:
        return False
    if words & _SUBJECTS and words <= _SUBJECTS | _ID_WORDS:
        return True
    is_id = words_of(name)[-1:] in (["id"], ["uid"])
    return is_id and _look_like_patients(distinct, len(cells))


def are_subject_names(names: Collection[str]) -> bool:
    """Say whether all names are such as patient_07 or P07."""
    return all(len(w := words_of(n)) == 1 and w[0] in {*_SUBJECTS, "p", "id"} for n in names)


def are_batch_names(names: Collection[str]) -> bool:
    return all(map(_BATCH.fullmatch, names))


def are_sides(names: Collection[str]) -> bool:
    return all(map(_SIDE.fullmatch, names))


def with_likely_groups(listing: Listing) -> Listing:
    """Join the images that any clue links. Without such a clue, each image stays its own group."""
    items = listing.items
    if not items or items[0].group is not None:
        return listing
    clues = {
        **listing.clues,
        **_folders(items),
        "the left and right sides in their names": _sides(items),
        "the patients in their names": _numbered_subjects(items),
        "DICOM's PatientID": _patient_ids(items),
    }
    keys = {}
    for source, key_of in clues.items():
        column = [key_of.get(item.image) or item.image for item in items]
        if 1 < len(set(column)) < len(items):  # An anonymiser may give all files one id.
            keys[source] = column
    if not keys:
        return listing
    units = linked(*keys.values()).tolist()
    names: dict[int, str] = {}
    for unit, name in sorted(zip(units, next(iter(keys.values())), strict=True)):
        names.setdefault(unit, name)
    said = (
        f"Kept the images together in {count(len(names), 'group')}, by {' and '.join(keys)}. "
        "If that is wrong, give --group-col, --group-pattern or --no-groups."
    )
    grouped = [replace(item, group=names[unit]) for item, unit in zip(items, units, strict=True)]
    origin = f"{listing.origin}, with groups from {' and '.join(keys)}"
    return replace(listing, items=grouped, origin=origin, grouping=[said])


def _look_like_patients(groups: int, images: int) -> bool:
    """Patients are many or small, unlike clinics, batches and classes."""
    return groups >= 20 or (groups > FEWEST_GROUPS and images <= 20 * groups)


def _folders(items: Sequence[Item]) -> dict[str, Mapping[str, str]]:
    """Find the topmost level of folders that seems to hold patients, and not labels or splits."""
    files = [item for item in items if isinstance(item.source, Path)]
    for level, names in enumerate(folder_levels(item.image for item in files)):
        are_named = are_subject_names(names) and len(names) >= FEWEST_GROUPS
        if not (are_named or _look_like_patients(len(names), len(files))) or are_batch_names(names):
            continue
        folder_of = {item.image: folder_at(item.image, level) for item in files}
        is_explained = names.keys() <= {item.label for item in files} or any(
            len({(folder_of[i.image], value(i)) for i in files})
            == len({*map(value, files)})
            == len(names)
            for value in map(attrgetter, ("label", "split", "fold"))
        )
        # A name such as visit_1 or CC recurs under most of the folders above it.
        places = {tuple(item.image.split("/")[: level + 1]) for item in files}
        recurs = len(places) > 3 * len(names) and len(names) < 20 and not are_named
        if not (is_explained or recurs):
            return {f"folders such as {min(names)}": folder_of}
    return {}


def _sides(items: Sequence[Item]) -> dict[str, str]:
    """Find the patient in names such as 10_left, 10R_2, OD_10, 10/left.png and left/10.png."""
    found = {}
    for item in items:
        folder, _, name = item.image.rpartition("/")
        stem, parent = name.rpartition(".")[0] or name, folder.rpartition("/")[2]
        if side := _SIDE.search(stem):
            before, after = stem[: side.start()], stem[side.end() :]
            patient = next((text for text in (before, after) if re.search(r"\d", text)), None)
            found[item.image] = side[1], patient or before + parent, before + after or parent
        elif _SIDE.fullmatch(parent):
            found[item.image] = parent, stem, stem
    # What stands before the side may be a year or a study's name, which all images share.
    part = 1 if len({texts[1] for texts in found.values()}) >= FEWEST_GROUPS else 2
    patients = {image: texts[part].strip("_-. ") for image, texts in found.items()}
    sides = defaultdict(set)
    for image, patient in patients.items():
        sides[patient].add(found[image][0].lower())
    return patients if any(len(seen) > 1 for seen in sides.values()) else {}


def _numbered_subjects(items: Sequence[Item]) -> dict[str, str]:
    """Find the patient in names such as patient07_slice3."""
    matches = ((item.image, _SUBJECT.search(item.image.rpartition("/")[2])) for item in items)
    patients = {image: match[0] for image, match in matches if match}
    return patients if len(set(patients.values())) >= FEWEST_GROUPS else {}


def _patient_ids(items: Sequence[Item]) -> dict[str, str]:
    return {item.image: patient_id(item.source) for item in items if not is_common(item.image)}
