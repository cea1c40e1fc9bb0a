"""Deciding what a trial holds, and waiting until some node has room for it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ray.util.placement_group import placement_group, remove_placement_group

from ordbench.bench.cluster.nodes import Note, live_resources
from ordbench.bench.cluster.watch import ClusterWatch
from ordbench.bench.resources.run_options import RunOptions, TrialResources, no_node_fits
from ordbench.errors import StepError

AUTOSCALER_MINUTES = 30
_HEAD = "node:__internal_head__"


def wait_for_node(options: RunOptions, note: Note, watch: ClusterWatch | None) -> TrialResources:
    """Wait for a node that can hold a trial, and return what a trial holds.

    Only a cluster has a `watch`, since no node can join the local Ray.
    """
    coming = watch.node_types if watch else []
    needed = options.per_trial(live_resources() + coming)
    # Under KubeRay and Slurm, nothing tells us whether the workers to come have GPUs.
    may_bring_gpus = bool(
        watch and options.wait_for_nodes and options.gpus_per_trial is None and not needed.gpus
    )
    if _has_room(needed, skip_head=may_bring_gpus):
        return needed
    minutes = options.wait_for_nodes
    if minutes is None and any(map(needed.slots, coming)):
        minutes = AUTOSCALER_MINUTES
    if not minutes or watch is None:
        raise no_node_fits(needed, live_resources() + coming, on_cluster=watch is not None)

    wanted = [replace(needed, gpus=1), needed] if may_bring_gpus else [needed]
    note(f"Waiting up to {minutes:g} min for a node with {', or '.join(map(str, wanted))}.")
    deadline = time.monotonic() + 60 * minutes
    with _demanding(wanted):
        while not _has_room(needed, skip_head=may_bring_gpus) and time.monotonic() < deadline:
            if options.wait_for_nodes is None and (death := watch.autoscaler_death()):
                raise StepError(death)
            watch.look()
            time.sleep(1)
    if not _has_room(needed, skip_head=False):
        raise StepError(
            f"no node with {needed} joined in {minutes:g} min. `ray status` may say why, and so "
            f"may the autoscaler's log, which `ray up` keeps in {watch.log}."
        )
    if not _has_room(needed, skip_head=may_bring_gpus):
        note(f"Warning: no worker joined in {minutes:g} min, so the trials train on the head.")
    return options.per_trial(live_resources() + coming)


def _has_room(needed: TrialResources, skip_head: bool) -> bool:
    return any(needed.slots(node) for node in live_resources() if not (skip_head and _HEAD in node))


@contextmanager
def _demanding(wanted: Sequence[TrialResources]) -> Iterator[None]:
    """Ask for these resources while the block runs, so that an autoscaler adds a node."""
    groups = [placement_group([{"CPU": held.cpus, "GPU": held.gpus}]) for held in wanted]
    try:
        yield
    finally:
        for group in groups:
            remove_placement_group(group)
