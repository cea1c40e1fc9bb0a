"""Brings what earlier releases stored into the newest format. No other module knows the old ones.

Each function changes a record's JSON values as they are read, and the stored file stays as it is.
A field that a later format added needs no migration if its default says what earlier ones did:
a trial without `decoder` kept its head's own, and one without `standardised` was not.
"""

from typing import Any

Values = dict[str, Any]


def migrate_plan(plan: Values) -> None:
    """Format 1 did not record how each stage of training drew its batches."""
    if plan["format"] == 1:
        for entry in plan["entries"]:
            for candidate in entry["candidates"]:
                candidate["sampling"] = _sampling_in_format_1(candidate["trials"][0])


def migrate_model(card: Values) -> None:
    """In format 1, `decoder` was the name of a rule that applied only to an ensemble.

    Formats 1 and 2 had one way to read DICOM files, and read the first page of any stack.
    """
    if card["format"] < 3:
        card["framing"] |= {"dicom_revision": 1, "page": 1}
    if card["format"] == 1:
        card["decoder"] = {"rule": card["decoder"]} if card["members"][1:] else {}


def _sampling_in_format_1(trial: Values) -> list[str]:
    head, options = trial["head"], trial["options"]
    sampling = options["train"]["sampling"]
    if "head" in trial.get("plugins", {}):
        return [f"{head}'s own" if sampling == "auto" else sampling]
    if sampling == "auto":
        sampling = "every_rank" if head == "cnnpor" else "plain"
    pretrains = head == "red_svm" or options["head"].get("training") == "separate"
    return [sampling] * (2 if pretrains and not options["backbone"].get("frozen") else 1)
