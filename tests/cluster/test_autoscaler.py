"""Ray's real autoscaler: on a mock of EC2, on its own fake nodes, and dead.

Every process runs in a network namespace that has no route to anywhere else.
"""

import json
import shutil
import sys
from pathlib import Path

import boto3
import pytest
import yaml

from ordbench.bench.store.selection import load_results
from tests.cluster.hosts import ADDRESSES
from tests.cluster.lab import CONFIG, STORAGE, Network, answers, node_flags, opened
from tests.cluster.runs import Run, small_sweep
from tests.servers import S3_CREDENTIALS
from tests.support import ROOT, python_path, wait_for

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


class Cloud:
    """The mock of AWS, after `ray up ray_cluster.yaml` from a host whose disk each head gets."""

    def __init__(self, hosts):
        self.hosts = hosts
        storage = hosts.boot("storage")
        storage.start(["python", "-m", "moto.server", "--host", STORAGE, "--port", 9000])
        url = storage.tunnel(STORAGE, 9000)
        wait_for(lambda: answers(f"{url}/moto-api/data.json"))
        session = boto3.Session(*S3_CREDENTIALS.values(), region_name=CONFIG["provider"]["region"])
        self.ec2, self.iam = (session.client(name, endpoint_url=url) for name in ("ec2", "iam"))
        self.iam.create_instance_profile(InstanceProfileName="ordbench-head")

        self.head = self._first_head = head = hosts.boot("head")
        (head.disk / "bin").mkdir()
        for name in ("ssh", "rsync"):
            script = f'#!/bin/sh\nexec {sys.executable} {HERE / "remote_shell.py"} {name} "$@"\n'
            (head.disk / "bin" / name).write_text(script)
            (head.disk / "bin" / name).chmod(0o755)
        self._path = f"{head.home}/bin:{head.variables['PATH']}"
        (head.disk / "versions.txt").touch()  # The head's setup commands write it.
        head.run(
            f"cd {ROOT} && ray up --yes --disable-usage-stats ray_cluster.yaml", PATH=self._path
        )

    def start_head(self, **variables):
        """Start Ray on a new head, which is as `ray up` left the first."""
        self.hosts.power_off("head")
        self.head = self.hosts.boot("head", copy_of=self._first_head)
        flags = "--include-dashboard=false"  # test_cluster.py starts the same head with it.
        self.start_ray(self.head, "ray start --head", flags, PATH=self._path, **variables)

    def commands(self, words):
        """The commands that Ray has sent to its machines, and that hold these words."""
        sent = map(json.loads, (self.head.disk / "commands").read_text().splitlines())
        return [command for command in sent if words in command]

    def start_ray(self, host, words, flags="", **variables):
        """Run the command with which Ray meant to start that node."""
        command = self.commands(words)[0].removeprefix("source ~/.bashrc; ")
        host.run(command.replace("ray start", f"ray start {node_flags(host)} {flags}"), **variables)

    def workers(self):
        kind = {"Name": "tag:ray-node-type", "Values": ["worker"]}
        found = self.ec2.describe_instances(Filters=[kind])["Reservations"]
        return [instance for reservation in found for instance in reservation["Instances"]]


@pytest.fixture(scope="module")
def shared_cloud(tmp_path_factory):
    with opened(Network, tmp_path_factory.mktemp("hosts")) as hosts:
        yield Cloud(hosts)


@pytest.fixture
def cloud(shared_cloud):
    yield shared_cloud
    shared_cloud.hosts.power_off("head", "one")


def test_the_aws_cluster_starts_a_spot_worker_that_trains_the_sweep(cloud, tmp_path, dataset):
    (install,) = cloud.commands("--reinstall-package")
    assert "checkout[transformers]" in install
    assert "boto3" in install
    cloud.start_head()
    run = Run.of(cloud.head, small_sweep(tmp_path, dataset))

    run.until(lambda: "the autoscaler cannot start a gpu node" in run.output)
    assert "ordbench-worker" in run.output  # The mock refuses, as that profile is missing.
    cloud.iam.create_instance_profile(InstanceProfileName="ordbench-worker")
    run.until(lambda: cloud.commands("ray start --address"))
    worker = cloud.workers()[0]
    assert worker["InstanceType"] == "g5.xlarge"
    assert worker["InstanceLifecycle"] == "spot"
    assert worker["IamInstanceProfile"]["Arn"].endswith("/ordbench-worker")
    assert cloud.commands("--constraint ~/versions.txt")

    cloud.start_ray(cloud.hosts.boot("one"), "ray start --address")
    assert run.until(lambda: run.status) == "0", run.output
    assert "Each trial holds 4 CPU and 1 GPU, and trains on the CPU." in run.output
    assert f"{ADDRESSES['one']}: Ray was told of a GPU that is not there" in run.output
    assert "autoscaler is not running" not in run.output
    assert len(load_results(run.store.plan("tiny"), run.store)) == 2


def test_an_autoscaler_that_dies_for_want_of_boto3_is_named(cloud, tmp_path, dataset):
    before = cloud.workers()
    (tmp_path / "boto3.py").write_text("raise ModuleNotFoundError(\"No module named 'boto3'\")")
    cloud.start_head(PYTHONPATH=python_path(tmp_path))
    run = Run.of(cloud.head, small_sweep(tmp_path, dataset))
    assert run.until(lambda: run.status) == "1"
    assert "Ray's autoscaler is not running (" in run.output
    assert "boto3" in run.output
    assert len(cloud.workers()) == len(before)


def test_gpu_workers_that_the_driver_cannot_foresee_go_from_zero_to_two_and_back(
    hosts, tmp_path, dataset
):
    """As under KubeRay, the head has cores, and the driver does not see the autoscaler's file."""
    from ray.autoscaler._private.fake_multi_node.node_provider import (
        FAKE_HEAD_NODE_ID,
        FakeMultiNodeProvider,
    )

    head = hosts.boot("head")
    worker = {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}
    # It is named by its class, as Ray's wheel lacks the file of defaults for `fake_multinode`.
    provider = {
        "type": "external",
        "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
        "gcs_address": f"{ADDRESSES['head']}:6379",
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    config = {
        "cluster_name": "fake",
        "max_workers": 2,
        "idle_timeout_minutes": 0.25,
        "provider": provider,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{key: [] for key in CONFIG if key.endswith("commands")},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
    }
    (head.disk / "fake.yaml").write_text(yaml.safe_dump(config))
    head.run(
        f"ray start --head --num-cpus=2 --autoscaling-config=fake.yaml {node_flags(head)} "
        "--include-dashboard=false",
        RAY_FAKE_CLUSTER="1",
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
        RAY_NODE_TYPE_NAME="ray.head.default",
    )

    def workers():
        return len(head.processes("raylet/raylet")) - 1

    assert workers() == 0
    shutil.copy(HERE / "watched.py", tmp_path)
    (head.disk / "hold").touch()
    sweep = small_sweep(tmp_path, dataset, "watched.py:Watched", seeds=range(4))
    run = Run.of(head, sweep, "--wait-for-nodes", 5)
    run.until(lambda: len(list(head.disk.glob("held-*"))) == 2)
    assert workers() == 2
    (head.disk / "hold").unlink()
    assert run.until(lambda: run.status) == "0", run.output
    assert "Each trial holds 1 CPU and 1 GPU" in run.output
    assert [file.read_text() for file in head.disk.glob("held-*")] == ["0", "0"]
    assert len(load_results(run.store.plan("tiny"), run.store)) == 4
    wait_for(lambda: workers() == 0)
