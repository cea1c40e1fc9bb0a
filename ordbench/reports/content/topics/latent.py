"""The latent axis of the heads that cut one at thresholds."""

from ordbench.reports.content.topic import Topic
from ordbench.reports.figures.latent import latent_means, likelihood, samples
from ordbench.reports.figures.writing import Plots

TOPIC = Topic(
    title="The latent axis",
    details=lambda task: [Plots(draw(task)) for draw in (likelihood, latent_means, samples)],
)
