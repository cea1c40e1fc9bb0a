"""A local run's every socket call, traced where there is no route out."""

import ipaddress
import re
import shlex
import subprocess

import pytest

from tests.support import COMMAND, program, unavailable, write_sweep

SOCKET_ADDRESS = re.compile(
    r"sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )\"([^\"]+)\""
)
SCRIPT = """
set -e
{ordbench} run sweep.yaml
{ordbench} ui > ui.log &
until grep -q http ui.log; do kill -0 $!; sleep 1; done
sleep 3
kill $!
wait $! || true
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.slow
def test_run_and_ui_listen_on_and_connect_to_loopback_alone(tmp_path, dataset):
    ip, strace = program("ip"), program("strace")
    isolate = [program("unshare"), "--map-root-user", "--net", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*isolate, "true"], capture_output=True).returncode:
        unavailable("this user cannot make namespaces")
    write_sweep(tmp_path, dataset.folder)
    (tmp_path / "home").mkdir()
    script = SCRIPT.format(ordbench=shlex.join(COMMAND))
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    traced = [strace, "-f", "--seccomp-bpf", "-e", calls, "-s0", "-o", "trace", "sh", "-c", script]
    done = subprocess.run(
        [*isolate, "--kill-child", "sh", "-c", f"{ip} link set lo up && {shlex.join(traced)}"],
        cwd=tmp_path,
        # Nothing is inherited: MLflow goes quiet by itself if it sees CI's or pytest's variables.
        env={"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert "Trained 4 trials" in done.stdout

    lines = [line for line in (tmp_path / "trace").read_text().splitlines() if "_port=" in line]
    assert any("bind(" in line and "htons(5000)" in line for line in lines)
    assert any("connect(" in line for line in lines)
    for line in lines:
        port, address = SOCKET_ADDRESS.search(line).groups()
        assert is_loopback(address), line
        assert port != "53", line  # A local resolver would pass the question on.
    written = (path for path in (tmp_path / "home").rglob("*") if path.is_file())
    assert {path.relative_to(tmp_path / "home").parts[0] for path in written} == {".cache"}
