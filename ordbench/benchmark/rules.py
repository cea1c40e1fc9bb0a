"""What an entrant's file may set. All else is the track's, so that every method has one budget."""

from collections.abc import Iterator

from ordbench.bench.planning.sweep import Layer, Sweep
from ordbench.bench.planning.yaml_file import Document, Place
from ordbench.bench.store import Plan
from ordbench.benchmark.track import Layers, Track

OPEN_SECTIONS = ("head", "feature_method")
OPEN_TRAINING_KEYS = (
    *("lr", "head_lr", "weight_decay", "optimizer", "momentum"),
    *("clip_norm", "sampling", "class_weights"),
)


def check_file(document: Document) -> None:
    """Refuse a file that holds anything but methods."""
    content = document.content
    if not isinstance(content, dict) or "methods" not in content:
        example = "methods: {mine: {head: {name: softmax, loss: 'mine.py:Mine'}}}"
        raise document.error((), f"expected the key methods, as in {example}")
    for key in content:
        if key not in ("methods", "name"):
            problem = "is set by the track, for all methods alike. The file holds only methods"
            raise document.error((key,), problem)


def check_methods(sweep: Sweep, track: Track, published: Layers) -> None:
    """Refuse a method that sets what the track fixes, or that takes another one's name."""
    for name, layer in sweep.methods.items():
        place = ("methods", name)
        is_a_rerun = sweep.top.methods[name] == published.get(name)
        if name in published and not is_a_rerun:
            problem = f"the track {track.name} has another method of this name. Rename yours"
            raise sweep.document.error(place, problem)
        for key, where in _keys(layer):
            if not _is_open(key):
                raise sweep.document.error((*place, *where), _fixed(track))


def check_plan(sweep: Sweep, track: Track, plan: Plan) -> None:
    """Refuse what a plug-in's own code adds: a search of a fixed key, or more epochs."""
    for entry in plan.entries:
        place = ("methods", entry.method)
        for key in entry.search.space if entry.search else ():
            if not _is_open(key):
                raise sweep.document.error(
                    place, f"its search_space has {key}, which {_fixed(track)}"
                )
        for candidate in entry.candidates:
            assert candidate.budget is not None
            epochs, allowed = sum(candidate.budget.epochs), candidate.trials[0].train.epochs
            if epochs > allowed:
                raise sweep.document.error(
                    place,
                    f"its stages take {epochs} epochs, and the track gives {allowed}. Give them "
                    "shares that add up to 1, or a built-in head the option training: joint",
                )


def _keys(layer: Layer) -> Iterator[tuple[str, Place]]:
    """Yield each key that a method sets, such as `train.lr`, with its place in the method."""
    for section, values in layer:
        for key in values:
            yield key if section in ("grid", "space") else f"{section}.{key}", (section, key)


def _is_open(key: str) -> bool:
    section, _, option = key.partition(".")
    return section in OPEN_SECTIONS or (section == "train" and option in OPEN_TRAINING_KEYS)


def _fixed(track: Track) -> str:
    return (
        f"is fixed by the track {track.name}. A method may set its head, its feature_method, "
        f"and in train: {', '.join(OPEN_TRAINING_KEYS)}"
    )
