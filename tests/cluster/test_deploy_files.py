"""The files in deploy/, as far as they can be tried without Kubernetes, Docker or Slurm."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ordbench.bench.store.selection import load_results
from tests.cluster.hosts import ADDRESSES
from tests.cluster.lab import CONFIG, node_flags
from tests.cluster.runs import Run, small_sweep
from tests.support import ROOT

MANIFEST = yaml.safe_load((ROOT / "deploy/raycluster.yaml").read_text())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
GROUPS = [MANIFEST["spec"]["headGroupSpec"], *MANIFEST["spec"]["workerGroupSpecs"]]


def instructions(name):
    return [line.removeprefix(f"{name} ") for line in DOCKERFILE if line.startswith(f"{name} ")]


def test_rays_autoscaler_reads_the_manifest_as_gpu_workers_from_zero():
    from ray.autoscaler._private.kuberay import autoscaling_config

    applied = MANIFEST | {"metadata": MANIFEST["metadata"] | {"namespace": "default"}}
    config = autoscaling_config._derive_autoscaling_config_from_ray_cr(applied)
    kinds = config["available_node_types"]
    assert kinds[config["head_node_type"]]["resources"].get("CPU", 0) == 0
    assert (kinds["gpu"]["min_workers"], kinds["gpu"]["max_workers"]) == (0, 8)
    assert (kinds["gpu"]["resources"]["CPU"], kinds["gpu"]["resources"]["GPU"]) == (4, 1)


@pytest.mark.parametrize("group", GROUPS, ids=["head", "worker"])
def test_each_pod_fits_the_schema_of_kubernetes(group):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}} | group["template"]
    assert kubernetes_validate.validate(pod, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod | {"spec": pod["spec"] | {"typo": 1}}, "1.33", strict=True)


def test_the_manifest_and_the_image_have_versions_that_the_package_permits():
    (ray,) = (r for r in map(Requirement, PROJECT["dependencies"]) if r.name == "ray")
    assert MANIFEST["spec"]["rayVersion"] in ray.specifier
    (base,) = instructions("FROM")
    assert base.removeprefix("python:").split("-")[0] in SpecifierSet(PROJECT["requires-python"])


@pytest.mark.parametrize("command", instructions("RUN"))
def test_the_images_commands_are_valid_shell(command):
    assert subprocess.run(["sh", "-n", "-c", command]).returncode == 0


def test_the_image_has_what_a_gpu_trial_with_any_backbone_needs():
    assert any("[transformers]" in command for command in instructions("RUN"))
    assert any("gcc" in command.split() for command in instructions("RUN"))
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in instructions("ENV")


def test_the_image_copies_what_the_aws_cluster_does():
    """`test_cluster_file` builds the package from those files."""
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    assert copied == {Path(source).name for source in CONFIG["file_mounts"].values()}
    let_in = (ROOT / "deploy/Dockerfile.dockerignore").read_text().split()
    assert {f"!{source}" for source in copied} <= set(let_in)


@pytest.mark.slow
def test_the_slurm_script_runs_a_sweep_on_two_nodes(hosts, tmp_path, dataset):
    """Its `srun` is a stand-in that writes its arguments down, and the test runs their command."""
    head = hosts.boot("head")
    (head.disk / "bin").mkdir()
    (head.disk / "bin/srun").write_text('#!/bin/sh\necho "$@" > ~/step\n')
    (head.disk / "bin/ray").write_text(
        f'#!/bin/sh\n[ "$1" = start ] && set -- "$@" {node_flags(head)}\n'
        f'exec {Path(sys.executable).with_name("ray")} "$@"\n'
    )
    for file in (head.disk / "bin").iterdir():
        file.chmod(0o755)
    head.variables |= {
        "PATH": f"{head.home}/bin:{head.variables['PATH']}",
        "SLURM_CPUS_PER_TASK": "3",
        "SLURM_JOB_ID": "1234567",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURMD_NODENAME": "head",
    }
    flags = [small_sweep(tmp_path, dataset), "--store", tmp_path / "store"]
    flags += ["--gpus-per-trial", 1, "--cpus-per-trial", 3, "--wait-for-nodes", 5]
    run = Run(head, tmp_path, [ROOT / "deploy/slurm.sh", *flags])
    step = run.until(lambda: "".join(f.read_text() for f in head.disk.glob("step")))
    options, ray, arguments = step.strip().partition(" ray start ")
    assert options == "--nodes=1 --ntasks=1 --cpus-per-task=3 --exclude=head"
    one = hosts.boot("one")
    one.start(shlex.split(f"{ray}{arguments} --num-gpus=2 {node_flags(one)}"))
    assert run.until(lambda: run.status) == "0", run.output
    assert f"1 GPU stands idle on {ADDRESSES['one']}, since the cores run out" in run.output
    assert len(load_results(run.store.plan("tiny"), run.store)) == 2
