"""A few training images of each rank on one picture: the quickest check of an import."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ordbench.data.manifest import Dataset
from ordbench.data.shards import decode, read_rows

COLUMNS, SIDE, GAP, LABEL_WIDTH = 10, 96, 4, 150
_CELL = SIDE + GAP


def contact_sheet(dataset: Dataset) -> bytes:
    """A PNG with a row a rank, lowest first. The shards are shuffled, so their first images do."""
    index, ranks = dataset.index(), dataset.manifest.ranks
    train = index.rows(0, "train")
    by_rank = [train[index.ranks[train] == rank] for rank in range(len(ranks))]
    pngs = read_rows(dataset, np.concatenate([rows[:COLUMNS] for rows in by_rank]), workers=1)
    sheet = Image.new("RGB", (LABEL_WIDTH + COLUMNS * _CELL, GAP + len(ranks) * _CELL), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for rank, (name, rows) in enumerate(zip(ranks, by_rank, strict=True)):
        top, label = GAP + rank * _CELL, " ".join(name.split())[:40]
        while draw.textlength(label, font) > LABEL_WIDTH - 16:
            label = label[:-4] + "..."
        draw.text((8, top + 28), label, "black", font)
        draw.text((8, top + 50), f"{len(rows):,} in train", "grey", font)
        for column, row in enumerate(rows[:COLUMNS]):
            image = Image.fromarray(decode(dataset, row, pngs[row]))
            sheet.paste(
                ImageOps.pad(image, (SIDE, SIDE), color="white"),
                (LABEL_WIDTH + column * _CELL, top),
            )
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
