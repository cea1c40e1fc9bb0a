"""Separate hosts on this machine, on a network of their own with no route to anywhere else.

Each has its own addresses, processes, home folder and scratch space. The test is the laptop, and
reaches them through tunnels alone.
"""

import ctypes
import os
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import program, unavailable

NAMESPACES = ["--net", "--pid", "--mount", "--uts"]
ADDRESSES = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3", "storage": "10.77.0.9"}


def require_privileges():
    trial = [program("unshare"), *NAMESPACES, "--fork", "--mount-proc", program("ip"), "link"]
    trial += ["add", "probe", "type", "veth", "peer", "name", "peer"]
    if os.geteuid() or subprocess.run(trial, capture_output=True).returncode:
        unavailable("separate hosts need root's right to make network namespaces")


class Host:
    def __init__(self, name, disk, home, hidden=(), variables=()):
        """It sees the folder `disk` as `home`, and nothing of what is in the `hidden` folders."""
        self.name, self.disk, self.home = name, disk, home
        (disk / "tmp").mkdir(parents=True, exist_ok=True)
        disk.chmod(0o755)
        names = [f"{address} {host}" for host, address in ADDRESSES.items()]
        (disk / "hosts").write_text("\n".join(["127.0.0.1 localhost", *names, ""]))
        # With this file, Ray's dashboard asks no cloud's metadata server.
        (disk / "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            **dict(variables),
        }
        commands = [
            ["hostname", name],
            ["mount", "--bind", disk, home],
            ["mount", "--bind", disk / "hosts", "/etc/hosts"],
            *(["mount", "-t", "tmpfs", "none", folder] for folder in ("/dev/shm", *hidden)),
            ["ip", "link", "set", "lo", "up"],
            ["echo", "up"],
        ]
        script = " && ".join(shlex.join(map(str, command)) for command in commands)
        # Its first process reads a pipe from the test, so the host cannot outlive that.
        self._outer = subprocess.Popen(
            [
                *("unshare", *NAMESPACES, "--fork", "--mount-proc", "--kill-child"),
                *("bash", "-c", f"{script} && read"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert self._outer.stdout.readline() == b"up\n"
        (self.init,) = psutil.Process(self._outer.pid).children()

    def run(self, command, **variables):
        if not isinstance(command, str):
            command = shlex.join(map(str, command))
        enter = ["nsenter", f"--target={self.init.pid}", *NAMESPACES]
        with (self.disk / "log").open("a") as log:  # A pipe would stay open with each daemon.
            status = subprocess.call(
                [*enter, "bash", "-c", f"cd && {command}"],
                env=self.variables | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        assert status == 0, f"{command}\n{(self.disk / 'log').read_text()[-3000:]}"

    def start(self, command):
        self.run(["setsid", "--fork", *command])

    def plug_into(self, switch):
        port = f"{self.name[:5]}{self.init.pid}"
        pair = f"ip link add {port} type veth peer name eth0 netns {self.init.pid}"
        enter = ["nsenter", f"--target={switch.init.pid}", "--net", "sh", "-c"]
        subprocess.run([*enter, f"{pair} && ip link set {port} master lan up"], check=True)
        # The same address needs the same MAC, or the others' ARP caches would hide a new host.
        address = ADDRESSES[self.name]
        self.run(f"ip link set eth0 address 02:00:00:00:00:0{address[-1]} up")
        self.run(f"ip address add {address}/24 dev eth0")

    def processes(self, *words):
        """Those of this host whose command line holds all the words."""
        found = []
        for process in self.init.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if all(word in " ".join(process.cmdline()) for word in words):
                    found.append(process)
        return found

    def process_ids(self):
        """As the host itself numbers them."""
        names = (path.name for path in Path(f"/proc/{self.init.pid}/root/proc").iterdir())
        return {int(name) for name in names if name.isdigit()}

    @property
    def is_up(self):
        return self._outer.poll() is None

    def power_off(self):
        if self.is_up:
            self.init.kill()
            self._outer.communicate()

    def tunnel(self, address, port):
        """A URL on this machine's loopback for what this host reaches at that address."""
        listener = socket.create_server(("127.0.0.1", 0))
        network = os.open(f"/proc/{self.init.pid}/ns/net", os.O_RDONLY)

        def accept():
            assert ctypes.CDLL(None).setns(network, 0) == 0  # For this thread alone.
            os.close(network)
            while self.is_up:
                near, far = listener.accept()[0], socket.socket()
                threading.Thread(
                    target=_relay, args=(near, far, (address, port)), daemon=True
                ).start()

        threading.Thread(target=accept, daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _relay(near, far, address):
    def copy(source, target):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                target.sendall(chunk)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    with near, far, suppress(OSError):
        far.connect(address)
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=copy, args=(far, near), daemon=True)
        back.start()
        copy(near, far)
        back.join()
