"""Liu et al.'s three figures, for heads that cut one latent axis at thresholds.

Each shows a method's first run, since the axes of two runs have no common origin or scale.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.content.topic import Topic
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import (
    BLUE,
    GREY,
    LETTER,
    MOST_LABELLED_RANKS,
    ORANGE,
    Margins,
    panels,
    per_method,
)
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.results import Method, Run
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

SAMPLED_IMAGES = 300
DRAWN_INTERVALS = 50
PICTURES_PER_ROW = 15
MOST_PICTURED_RANKS = 12
GP_VARIANCE = (
    "A GP's variance grows with an image's distance from the bulk of the training images' latents. "
    "It is often largest on easy images, and is no measure of doubt."
)
_FIRST_RUN = " Each panel shows the method's first run."


def rank_probabilities(run: Run, latent: Floats) -> Floats | None:
    """Interpolate the run's saved test probabilities at (N,) latent values, giving (N, K).

    Images are averaged in bins, which are wider if the probabilities also depend on a variance.
    Beyond the test images' latents, the nearest values are kept. The result is None unless the
    head has thresholds, a latent and probabilities.
    """
    test = run.predictions("test") if "thresholds" in run.learned else None
    if test is None or test.score is None or test.probs is None:
        return None
    edges = np.histogram_bin_edges(test.score.astype(float), 400 if test.variance is None else 40)
    _, bins, sizes = np.unique(
        np.digitize(test.score, edges), return_inverse=True, return_counts=True
    )
    centres, *curves = (np.bincount(bins, values) / sizes for values in (test.score, *test.probs.T))
    return np.column_stack([np.interp(latent, centres, curve) for curve in curves])


def likelihood(task: TaskAnalysis) -> Iterator[Drawing]:
    def curves(method: Method) -> tuple[Floats, Floats, list[float]] | None:
        run, sample = task.computed(_first_runs).get(method.name, (None, None))
        if run is None or sample is None or sample.score is None:
            return None
        axis = np.linspace(sample.score.min(), sample.score.max(), 200)
        probs = rank_probabilities(run, axis)
        return None if probs is None else (axis, probs, run.learned["thresholds"])

    shown, omitted = per_method(task, curves)
    if not shown:
        return
    names = task.rank_names(max(probs.shape[1] for _, probs, _ in shown.values()))
    named = _evenly_spaced(np.arange(len(names)), 12)
    margins = Margins(right=canvas.legend_width([names[k] for k in named]))
    figure, axes = panels(list(shown), "latent f", "probability", margins, columns=4, same_x=False)
    colours = canvas.shades(len(names))
    handles = {}
    for ax, (axis, probs, thresholds) in zip(axes, shown.values(), strict=True):
        ax.vlines(thresholds, 0, 1, GREY, "dotted", linewidth=0.7)
        for rank, curve in enumerate(probs.T):
            (handles[rank],) = ax.plot(axis, curve, color=colours[rank])
        ax.set_ylim(0, 1.02)
    canvas.legend(figure, [handles[k] for k in named], [names[k] for k in named])
    caption = (
        "Each curve is one rank's mean predicted probability among test images with a similar "
        "latent, and ends where those images end. For a GP, f is the mean, and probabilities are "
        f"averaged over the variance. Dotted lines are the thresholds.{_FIRST_RUN}{omitted}"
    )
    yield Drawing("likelihood", "Rank probabilities along the latent axis", caption, figure)


def latent_means(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, omitted = per_method(task, lambda method: task.computed(_first_runs).get(method.name))
    if not shown:
        return
    margins = Margins(bottom=0.62, between=0.45)
    figure, axes = panels(
        list(shown), "test images by true rank", "latent f", margins, (2.7, 1.9), 3, same_y=False
    )
    for ax, (run, test) in zip(axes, shown.values(), strict=True):
        each = max(DRAWN_INTERVALS // test.num_ranks, 1)
        rows = [_evenly_spaced(np.flatnonzero(test.rank == k), each) for k in range(test.num_ranks)]
        few = test.take(np.concatenate(rows))
        assert few.score is not None
        x = few.rank + np.concatenate([np.linspace(-0.45, 0.45, len(r) + 2)[1:-1] for r in rows])
        right = few.rank == few.predicted
        ax.hlines(run.learned["thresholds"], -0.5, test.num_ranks - 0.5, GREY, "dotted", lw=0.7)
        for which, colour, marker in ((right, BLUE, "o"), (~right, ORANGE, "x")):
            if few.variance is not None:
                radius = ndtri(0.975) * np.sqrt(few.variance[which])
                ends = few.score[which] - radius, few.score[which] + radius
                ax.vlines(x[which], *ends, color=colour, linewidth=0.7)
            ax.plot(x[which], few.score[which], marker, color=colour, ms=2.5, mew=0.8)
    names = task.rank_names(max(test.num_ranks for _, test in shown.values()))
    ticks = _evenly_spaced(np.arange(len(names)), MOST_LABELLED_RANKS)
    labels = [canvas.label(names[k], int(2.7 / LETTER / len(ticks)) + 1, lines=2) for k in ticks]
    axes[0].set(xticks=ticks, xticklabels=labels, xlim=(-0.5, len(names) - 0.5))
    caption = (
        "Evenly spaced test images of each true rank: blue dots are correct predictions and "
        "orange crosses wrong ones. Dotted lines are the thresholds."
    )
    if any(test.variance is not None for _, test in shown.values()):
        caption += f" Bars span 1.96 standard deviations of the latent each way. {GP_VARIANCE}"
    yield Drawing("latent", "Latent means and thresholds", caption + _FIRST_RUN + omitted, figure)


def samples(task: TaskAnalysis) -> Iterator[Drawing]:
    shown, _ = per_method(task, lambda method: task.computed(_first_runs).get(method.name))
    if task.pictures is None or not shown:
        return
    chosen = {name: _side_by_side(*latent) for name, latent in shown.items()}
    images = {image for _, rows in chosen.values() for row in rows.values() for image in row}
    if not (pixels := task.pictures(sorted(images))):
        return
    for name, ((low, high), rows) in chosen.items():
        run, test = shown[name]
        labels = [canvas.label(task.rank_names(test.num_ranks)[rank], 14) for rank in rows]
        margins = Margins(0.45 + LETTER * max(map(len, labels)))
        size = (8.0, 0.56 * len(rows))
        figure, (ax,) = panels([""], "latent f", "true rank", margins, size)
        half = 0.25 * (high - low) / size[0]
        for y, row in enumerate(rows.values()):
            for image, x in row.items():
                if image in pixels:
                    box = (x - half, x + half, y - 0.45, y + 0.45)
                    ax.imshow(pixels[image], extent=box, aspect="auto", interpolation="none")
        ax.vlines(run.learned["thresholds"], -0.5, len(rows) - 0.5, ORANGE, linewidth=1, zorder=-1)
        ax.set(xlim=(low, high), ylim=(-0.5, len(rows) - 0.5))
        ax.set_yticks(range(len(rows)), labels)
        ax.locator_params("x", nbins=8)
        caption = (
            "Test images, each centred on its latent value in the first run, with the thresholds "
            "as lines. These are real images: check that they may be shared."
        )
        yield Drawing("samples", f"Images along the latent axis of {name}", caption, figure)


def _first_runs(task: TaskAnalysis) -> dict[str, tuple[Run, Predictions]]:
    """Find each method's first run with a latent and thresholds, and sample its predictions."""
    found = {}
    for method in task.contenders:
        for run in (run for fold in task.folds for run in method.finished(fold)):
            test = run.predictions("test") if "thresholds" in run.learned else None
            if test and test.score is not None:
                found[method.name] = run, _latent_sample(test)
                break
    return found


def _latent_sample(test: Predictions) -> Predictions:
    """Sample equally many images of each true rank, spread over its latents and sorted by them."""
    assert test.score is not None
    order = np.lexsort((test.score, test.rank))
    each = max(SAMPLED_IMAGES // test.num_ranks, 1)
    ranks = [order[test.rank[order] == rank] for rank in range(test.num_ranks)]
    return test.take(np.concatenate([_evenly_spaced(rows, each) for rows in ranks]))


def _evenly_spaced(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Keep at most `most` rows: the middle one of each equal part."""
    return rows if len(rows) <= most else rows[(2 * np.arange(most) + 1) * len(rows) // (2 * most)]


def _side_by_side(
    run: Run, test: Predictions
) -> tuple[tuple[float, float], dict[int, dict[str, float]]]:
    """Return the axis's ends, and for each true rank the positions of images that do not touch."""
    assert test.score is not None
    values = [*test.score.tolist(), *run.learned["thresholds"]]
    step = (max(values) - min(values) or 1.0) / (PICTURES_PER_ROW - 1)
    rows: dict[int, dict[str, float]] = {}
    for rank in _evenly_spaced(np.unique(test.rank), MOST_PICTURED_RANKS).tolist():
        rows[rank] = {}
        last = -np.inf
        for image, x in zip(*(a[test.rank == rank] for a in (test.image, test.score)), strict=True):
            if x >= last + step:
                rows[rank][image] = last = float(x)
    return (min(values) - step / 2, min(values) + (PICTURES_PER_ROW - 0.5) * step), rows


TOPIC = Topic(
    title="The latent axis",
    details=lambda task: [Plots(draw(task)) for draw in (likelihood, latent_means, samples)],
)
