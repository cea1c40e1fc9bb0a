"""An HTTP server and an S3 server on loopback."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import s3fs

from tests.support import free_port, program, wait_for


@contextmanager
def http_server(folder, faults=None):
    """Serve a folder and yield its URL. `faults` says how each file's next requests fail."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            waiting = (faults or {}).get(self.path.rpartition("/")[2])
            fault = waiting.pop(0) if waiting else None
            if fault is None:
                super().do_GET()
            elif isinstance(fault, int):
                self.send_error(fault)
            else:
                content = Path(self.translate_path(self.path)).read_bytes()
                self.send_response(200)
                if fault == "cut":  # "short" ends early without saying so.
                    self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content[:1024])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


S3_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "for-tests-only"}


def allow_s3(folder):
    key, secret = S3_CREDENTIALS.values()
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {
        "name": "tester",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))


def s3_command(folder, address, port):
    services = [
        f"{n}.port{kind}" for n in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = {service: free_port() for service in services} | {"s3.port": port}
    return [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *(f"-ip={address}", f"-ip.bind={address}"),
        "-master.peers=none",  # Otherwise it waits some 15 seconds for an election.
        *("-master.volumeSizeLimitMB=64", "-volume.max=50"),
        *("-master.telemetry=false", "-volume.minFreeSpace=0", "-s3.port.iceberg=0"),
        *(f"-{service}={port}" for service, port in ports.items()),
    ]


def s3_takes_writes(endpoint):
    """Create the bucket `shards`, and say whether a write to it succeeds."""
    client = s3fs.S3FileSystem(False, endpoint, *S3_CREDENTIALS.values(), skip_instance_cache=True)
    with suppress(Exception):
        client.makedirs("shards", exist_ok=True)
        client.pipe_file("shards/ready", b"x" * 10_000)
        return True


@contextmanager
def s3_server(folder):
    """Run SeaweedFS with the bucket `shards`, and yield the variables that a client needs."""
    allow_s3(folder)
    endpoint = f"http://127.0.0.1:{(port := free_port())}"

    def ready():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        return s3_takes_writes(endpoint)

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(s3_command(folder, "127.0.0.1", port), cwd=folder, stderr=log) as server,
    ):
        try:
            wait_for(ready)
            yield {"AWS_ENDPOINT_URL": endpoint, **S3_CREDENTIALS}
        finally:
            server.kill()
