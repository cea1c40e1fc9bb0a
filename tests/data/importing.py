"""Makes sources, and describes what came of importing them."""

import numpy as np

from tests.support import FIXTURES

CASES = FIXTURES / "cases"


def per_rank(dataset):
    return np.bincount(dataset.index().ranks).tolist()


def held_out(dataset):
    index = dataset.index()
    return sorted(index.images[index.rows(0, "test")])


def warned(dataset):
    return " ".join(dataset.manifest.warnings)


def write_table(path, rows, header="image,label"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
