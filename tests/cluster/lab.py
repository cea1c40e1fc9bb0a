"""A head, two workers, S3 and MLflow on PostgreSQL, started by ray_cluster.yaml's own commands."""

import secrets
import shutil
import tempfile
import urllib.request
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import matplotlib
import psutil
import yaml

from ordbench.loopback import NO_TELEMETRY
from tests.cluster.hosts import ADDRESSES, Host, require_privileges
from tests.servers import S3_CREDENTIALS, allow_s3, s3_command, s3_takes_writes
from tests.support import ROOT, program, python_path, wait_for

CONFIG = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
STORAGE = ADDRESSES["storage"]


def start_commands(node):
    """`ray stop` ends processes by name, and a new host has none to end."""
    return [command for command in CONFIG[f"{node}_start_ray_commands"] if command != "ray stop"]


def node_flags(host):
    """Name the agents' ports too. Ray waits only 15 seconds for an agent to choose its own."""
    return (
        f"--node-ip-address={ADDRESSES[host.name]} --object-store-memory=100000000 "
        "--dashboard-agent-grpc-port=7001 --runtime-env-agent-port=7002 --metrics-export-port=7003 "
        "--include-log-monitor=false"  # It only forwards output, which ordbench's driver declines.
    )


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=10):
        return True


class Network:
    """Hosts behind one switch. None of them sees what is in the `hidden` folders."""

    def __init__(self, disks, home, hidden=()):
        self.token, self.hosts, self._boots = secrets.token_hex(32), {}, 0
        self._disks, self._home, self._hidden = disks, home, hidden
        self._switch = Host("switch", disks / "switch", home)
        self._switch.run("ip link add lan type bridge && ip link set lan up")

    def boot(self, name, copy_of=None):
        """Start a host, with an empty disk or with a copy of another host's."""
        variables = {
            **NO_TELEMETRY,
            **S3_CREDENTIALS,
            "AWS_ENDPOINT_URL": f"http://{STORAGE}:9000",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_GRAFANA_HOST": "DISABLED",
            "RAY_AUTH_MODE": CONFIG["auth_mode"],
            "RAY_worker_niceness": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_enable_worker_prestart": "0",
            "RAY_enable_metrics_collection": "0",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "OPENBLAS_NUM_THREADS": "1",  # Idle threads spin.
            "PYTHONPATH": python_path(),
            "MPLCONFIGDIR": matplotlib.get_cachedir(),  # A new home would list the fonts again.
        }
        self._boots += 1
        disk = self._disks / f"{name}{self._boots}"
        host = Host(name, disk, self._home, self._hidden, variables)
        self.hosts[name] = host
        if copy_of:
            shutil.copytree(copy_of.disk, disk, dirs_exist_ok=True)
        (host.disk / ".ray").mkdir(exist_ok=True)
        (host.disk / ".ray/auth_token").write_text(self.token)  # As `ray up` leaves it.
        host.plug_into(self._switch)
        return host

    def power_off(self, *names):
        for name in self.hosts.keys() & names:
            self.hosts[name].power_off()

    def close(self):
        self.power_off(*self.hosts)
        self._switch.power_off()


@contextmanager
def opened(kind, disks, **options):
    """Yield a `Network` or a `Lab`, and power its hosts off afterwards."""
    require_privileges()
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as home,  # Ray's sockets need a short path.
        closing(kind(disks, Path(home), **options)) as network,
    ):
        yield network


class Lab(Network):
    """It has no autoscaler: the tests start its workers, as on one's own machines."""

    def __init__(self, disks, home, hidden):
        super().__init__(disks, home, [*hidden, ROOT / "ordbench"])

    def start(self):
        storage, head = self.boot("storage"), self.boot("head")
        allow_s3(storage.disk)
        storage.start(command := s3_command(self._home, STORAGE, 9000))
        ports = dict(flag.split("=") for flag in command if ".port" in flag)
        self._master = f"{STORAGE}:{ports['-master.port']}.{ports['-master.port.grpc']}"
        self._start_postgres(storage)
        self.start_mlflow()
        start = start_commands("head")[0].partition("--autoscaling-config")[0]
        head.run(f"{start} --num-cpus=0 {node_flags(head)}")
        self.dashboard, self.mlflow = head.tunnel("127.0.0.1", 8265), head.tunnel("127.0.0.1", 5000)
        self.s3 = storage.tunnel(STORAGE, 9000)
        wait_for(lambda: s3_takes_writes(self.s3))
        wait_for(lambda: answers(f"{self.mlflow}/health"))

    @property
    def workers(self):
        return [host for name in ("one", "two") if (host := self.hosts.get(name)) and host.is_up]

    def start_worker(self, name, prepare=lambda host: None, **variables):
        if name not in (host.name for host in self.workers):
            prepare(host := self.boot(name))
            (command,) = start_commands("worker")
            flags = f"--num-cpus=2 --num-gpus=1 {node_flags(host)}"
            host.run(f"{command} {flags}", RAY_HEAD_IP=ADDRESSES["head"], **variables)
        return self.hosts[name]

    def start_mlflow(self):
        database = f"postgresql+psycopg2://tester@{STORAGE}/postgres"
        self.hosts["head"].run(start_commands("head")[1], MLFLOW_BACKEND_STORE_URI=database)

    def stop_mlflow(self):
        (server,) = self.hosts["head"].processes("flock")
        for process in (*server.children(recursive=True), server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: not answers(f"{self.mlflow}/health"))

    def allow_writes(self, allowed):
        rule = (
            f"fs.configure -locationPrefix=/buckets/ {'-delete' if allowed else '-readOnly'} -apply"
        )
        shell = f"{program('weed')} shell -master={self._master}"
        self.hosts["storage"].run(f"echo {rule} | {shell}")
        wait_for(lambda: bool(s3_takes_writes(self.s3)) == allowed, 60)

    def _start_postgres(self, host):
        debians = map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        folder = Path(program(*debians, "initdb")).resolve().parent
        nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"  # It refuses to run as root.
        host.run(
            f"mkdir db && chown 65534 db && {nobody} {folder}/initdb -NU tester -E UTF8 db && "
            "echo 'host all all samenet trust' >> db/pg_hba.conf && "
            f"{nobody} {folder}/pg_ctl -D db -l db/log -o \"-F -h {STORAGE} -k ''\" start"
        )
