"""The methods section's sentences on how each method was trained."""

from collections.abc import Mapping

from ordbench.reports.analysis.fairness import (
    DECODER,
    FEATURE_METHOD,
    STAGE_EPOCHS,
    STAGES,
    TUNED,
    settings_of,
)
from ordbench.reports.results import Task, by_key
from ordbench.reports.wording import listed

_SAMPLING = {
    "plain": "batches were a plain shuffle",
    "balanced": "sampling was balanced over the ranks in each epoch",
    "every_rank": "sampling was balanced over the ranks in each batch",
}
_TRAINING = {
    "optimizer": ("with {}", "with a tuned optimiser"),
    "epochs": ("for at most {} epochs", "for a tuned number of epochs"),
    "batch_size": ("in batches of {}", "in batches of a tuned size"),
    "lr": ("at a learning rate of {}", "at a tuned learning rate"),
    "schedule": ("({} schedule)", "(tuned schedule)"),
    "head_lr": ("a learning rate of {} for the head", "a tuned learning rate for the head"),
    "weight_decay": ("a weight decay of {}", "a tuned weight decay"),
    "momentum": ("a momentum of {}", "a tuned momentum"),
    "lr_decay": ("a decay rate of {} per epoch", "a tuned decay rate"),
    "warmup_epochs": ("a warm-up of {} epoch(s)", "a tuned warm-up"),
    "clip_norm": ("gradients clipped to a norm of {}", "tuned gradient clipping"),
    "patience": ("a patience of {} epoch(s)", "a tuned patience"),
    "class_weights": ("class weights", "a tuned choice of class weights"),
    "ema_decay": ("a moving average of the weights (decay {})", "a tuned average of the weights"),
    "tuned_blocks": ("only the backbone's last {} block(s) trained", "a tuned depth of training"),
    "layer_decay": ("a layer-wise rate decay of {}", "a tuned layer-wise rate decay"),
}
"""The words for each key of `train`: with its value, and if it is tuned."""
_UNSAID = {
    **dict.fromkeys(["head_lr", "clip_norm", "patience", "ema_decay", "tuned_blocks"], "none"),
    **{"weight_decay": "0", "momentum": "0.9", "lr_decay": "0.025", "warmup_epochs": "0"},
    **{"class_weights": "false", "layer_decay": "1"},
}
"""The defaults that need no mention."""


def of_task(task: Task) -> str:
    """Say what all methods have in common, and then the rest for each group of methods."""
    settings = {method.name: settings_of(method) for method in task.contenders}
    clauses = {name: _clauses(found) for name, found in settings.items() if found}
    common = []
    differing = []
    for texts in zip(*clauses.values(), strict=True):
        methods = by_key(zip(texts, clauses, strict=True))
        if len(methods) == 1:
            common.append(texts[0])
        else:
            each = (f"for {listed(names)}, {text}" for text, names in methods.items() if text)
            differing.append("; ".join(each))
    return ". ".join(text[0].upper() + text[1:] for text in (*common, *differing) if text)


def _clauses(settings: Mapping[str, str]) -> list[str]:
    """Describe one method, in clauses that stand in the same order for every method."""
    augment = settings["data.augment"]
    if settings["data.views"] != "0":
        augment += f", drawn once as {settings['data.views']} fixed views of each training image"
    loss = settings.get("head.loss", "the head's own")
    if settings.get("head.soft_labels", "none") != "none":
        loss += f" on {settings['head.soft_labels']} soft labels"
    method = settings[FEATURE_METHOD]
    size = settings["image size"]
    share = settings["data.share"]
    sampling = settings["train.sampling"]
    return [
        f"the backbone was {_backbone(settings)}",
        f"the images had {size} pixels, and training used {share} of the training data",
        "there was no augmentation" if augment == "none" else f"augmentation was {augment}",
        *_training(settings),
        _SAMPLING.get(sampling, f"sampling was {sampling}"),
        f"the loss was {loss}",
        "" if method == "none" else f"the feature method was {method}",
        f"the decoder was {settings[DECODER]}",
    ]


def _training(settings: Mapping[str, str]) -> list[str]:
    said = {}
    for key, (fixed, tuned) in _TRAINING.items():
        value = settings[f"train.{key}"]
        if value != _UNSAID.get(key):
            text = fixed.replace("(s)", "" if value == "1" else "s").format(value)
            said[key] = tuned if value.startswith(TUNED) else text
    if STAGE_EPOCHS in settings:
        said["epochs"] = f"in stages of at most {settings[STAGE_EPOCHS]} epochs"
    elif (stages := settings[STAGES]) != "1":
        said["epochs"] += f" in each of {stages} stages"
    extras = [text for key, text in said.items() if key in _UNSAID]
    text = "training ran {optimizer} {epochs}, {batch_size} and {lr} {schedule}".format_map(said)
    return [text, f"training used {listed(extras)}" if extras else ""]


def _backbone(settings: Mapping[str, str]) -> str:
    options = {
        k.removeprefix("backbone."): v for k, v in settings.items() if k.startswith("backbone.")
    }
    traits = [trait for trait in ("pretrained", "frozen") if options.pop(trait, "") == "true"]
    name = options.pop("name")
    neck = options.pop("neck")
    text = " ".join([*traits, options.pop("model", name)])
    if options.pop("weights", "none") != "none":
        text += " from a weights file"
    if options:
        text += f" ({', '.join(f'{key} {value}' for key, value in options.items())})"
    if settings.get("train.precision") == "bfloat16":
        text += " in bfloat16"
    if settings.get("data.standardise_features") == "true":
        text += ", with its features standardised by the training split's means and SDs"
    if neck != "none":
        text += f", under a trainable neck of the widths {neck}"
    return text
