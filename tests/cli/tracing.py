"""Runs commands where there is no route out, and records their every socket call."""

import ipaddress
import re
import shlex
import shutil
import subprocess

from tests.support import COMMAND, python_path, without_progress

ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg"
SOCKET_ADDRESS = re.compile(
    r"sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )\"([^\"]+)\""
)
CANNOT_TRACE = "tracing needs strace, ip, unshare and the right to make namespaces"


def can_trace():
    has_programs = all(map(shutil.which, ["strace", "ip", "unshare"]))
    return has_programs and subprocess.run([*ISOLATE, "true"], capture_output=True).returncode == 0


def run_traced(script, folder):
    """Run a shell script, in which `{ordbench}` is the command, with `folder/home` as its home."""
    (folder / "home").mkdir(exist_ok=True)
    script = script.format(ordbench=shlex.join(COMMAND))
    strace = [shutil.which("strace"), "-f", "--seccomp-bpf", "-e", CALLS, "-s0", "-o", "trace"]
    traced = shlex.join([*strace, "sh", "-c", script])
    done = subprocess.run(
        [*ISOLATE, "sh", "-c", f"{shutil.which('ip')} link set lo up && {traced}"],
        cwd=folder,
        # Nothing is inherited: MLflow goes quiet by itself if it sees CI's or pytest's variables.
        env={"HOME": str(folder / "home"), "PATH": "/usr/bin:/bin", "PYTHONPATH": python_path()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    done.stderr = without_progress(done.stderr)
    return done


def socket_calls(folder):
    return [line for line in (folder / "trace").read_text().splitlines() if "_port=" in line]


def leaves_the_machine(call):
    port, text = SOCKET_ADDRESS.search(call).groups()
    address = ipaddress.ip_address(text)
    is_loopback = (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return not is_loopback or port == "53"  # A local resolver would pass the question on.


def written_in_home(folder):
    """The names in the home folder under which some file was written."""
    files = (path for path in (folder / "home").rglob("*") if path.is_file())
    return {path.relative_to(folder / "home").parts[0] for path in files}
