"""Generates the demo's images: patches of real photographs, damaged to a random grade."""

import io
from importlib import resources

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from ordbench.data.listing import Item, Listing

# CC0 or public domain, and inside scikit-image's wheel.
PHOTOGRAPHS = (
    "brick.png", "cell.png", "chelsea.png", "coffee.png", "coins.png", "grass.png", "gravel.png",
    "hubble_deep_field.jpg", "ihc.png", "retina.jpg", "rocket.jpg",
)  # fmt: skip
GRADES = ("clean", "slight", "moderate", "heavy", "severe")
NOTE = (
    "The labels are generated: patches of photographs that ship with scikit-image were blurred, "
    "noised or compressed by a program, and each patch's rank is the strength it used."
)
PATCH, TILE, SIDE = 20, 32, 384
PATCHES_PER_TILE = 3
LEAST_DETAIL = 5
"""The least mean step in grey level between pixels. Blur would not show on a smoother tile."""


def damaged_patches(seed: int = 0) -> Listing:
    """List the patches. Those from one tile overlap, so each tile is a group."""
    rng = np.random.default_rng(seed)
    items = []
    for name in PHOTOGRAPHS:
        with (resources.files("skimage") / "data" / name).open("rb") as file:
            photograph = Image.open(file).convert("RGB")
        photograph.thumbnail((2 * SIDE, SIDE), Image.Resampling.LANCZOS)
        for top in range(0, photograph.height - TILE + 1, TILE):
            for left in range(0, photograph.width - TILE + 1, TILE):
                tile = photograph.crop((left, top, left + TILE, top + TILE))
                if np.abs(np.diff(np.asarray(tile.convert("L"), float))).mean() < LEAST_DETAIL:
                    continue
                group = f"{name.partition('.')[0]}-{top}-{left}"
                for number in range(PATCHES_PER_TILE):
                    grade = int(rng.integers(len(GRADES)))
                    patch = _damage(tile, (grade + rng.random()) / len(GRADES), rng)
                    items.append(Item(f"{group}-{number}", patch, GRADES[grade], group))
    return Listing(items, origin="generated damage", order=GRADES, note=NOTE)


def _damage(tile: Image.Image, strength: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Damage a random patch. `strength` is continuous in [0, 1], so neighbouring grades meet."""
    kind = rng.choice(["blur", "noise", "compression"])
    if kind == "blur":
        tile = tile.filter(ImageFilter.GaussianBlur(2.5 * strength))
    elif kind == "compression":
        jpeg = io.BytesIO()
        tile.save(jpeg, "JPEG", quality=round(90 * (3 / 90) ** strength))
        tile = Image.open(jpeg)
    top, left = rng.integers(TILE - PATCH + 1, size=2)
    patch = np.asarray(tile, dtype=np.float64)[top : top + PATCH, left : left + PATCH]
    if kind == "noise":
        patch = patch + rng.normal(0, 30 * strength, patch.shape)
    return patch.round().clip(0, 255).astype(np.uint8)
