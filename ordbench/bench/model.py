"""A trial's backbone and head, and their predictions for a split."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ordbench.backbones import create_backbone
from ordbench.backbones.base import Backbone
from ordbench.bench.trial import Trial
from ordbench.data.loading import SplitImages
from ordbench.data.manifest import Manifest
from ordbench.heads import create_head
from ordbench.heads.base import Head, Prediction
from ordbench.reports.predictions import Predictions
from ordbench.seeds import derive_seed


class Model(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    @classmethod
    def build(cls, trial: Trial, manifest: Manifest) -> Self:
        """The backbone has a stream of its own, so one seed gives every head the same weights."""
        torch.manual_seed(derive_seed(trial.seed, "backbone"))
        backbone = create_backbone(trial.backbone, manifest.size, **trial.options["backbone"])
        backbone.to(memory_format=torch.channels_last)
        torch.manual_seed(derive_seed(trial.seed, "head"))
        counts = manifest.folds[trial.fold].counts["train"]
        head = create_head(trial.head, backbone.out_features, counts, **trial.options["head"])
        return cls(backbone, head)

    def forward(self, images: Tensor) -> Prediction:
        return self.head.predict(self.backbone(images))

    @torch.no_grad()
    def predict(self, split: SplitImages, batch_size: int) -> Predictions:
        """Raises FloatingPointError rather than decode a rank from NaN."""
        self.eval()
        batches = [self(images) for images in split.in_order(batch_size)]
        rank, *rest = (
            _join([getattr(batch, name) for batch in batches])
            for name in ("rank", "log_probs", "score", "variance")
        )
        return Predictions(
            self.head.num_ranks, split.images, split.groups, split.ranks, rank, *rest
        )

    def snapshot(self) -> dict[str, Tensor]:
        state = self.state_dict()
        return {
            name: value.clone(memory_format=torch.contiguous_format)
            for name, value in state.items()
        }


def _join(batches: Sequence[Tensor]) -> Any:
    if batches[0] is None:
        return None
    values = torch.cat(list(batches))
    if values.isnan().any():
        raise FloatingPointError("the predictions hold NaN")
    return values.cpu().numpy()
