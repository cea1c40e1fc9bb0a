"""The private Ray's process. It prints Ray's address, and ends it all when its input closes."""

import logging
import os
import shutil
import sys
import threading
import traceback
from contextlib import suppress

import psutil

_UNUSED = ("start_monitor", "start_log_monitor", "start_api_server")


def end(folder: str) -> None:
    """Ray holds nothing worth a slower goodbye. This also runs if the driver is killed."""
    for _ in range(3):  # While Ray is starting, new ones appear.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def start(folder: str) -> None:
    import ray
    from ray._private import utils
    from ray._private.node import Node

    for name in _UNUSED:  # `ray.init` has no switch for them, and each is a second's work.
        setattr(Node, name, lambda *_, **__: None)
    # Its agent then loads as in a minimal install, without the dashboard's modules.
    utils.get_dashboard_dependency_error = ImportError
    ray.init(
        "local",
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _temp_dir=folder,
    )
    print("address", ray.get_runtime_context().gcs_address, flush=True)


def main(folder: str) -> None:
    def follow_the_driver() -> None:
        os.read(sys.stdin.fileno(), 1)
        end(folder)

    follower = threading.Thread(target=follow_the_driver)
    follower.start()
    try:
        start(folder)
        follower.join()
    except BaseException:
        traceback.print_exc()
        end(folder)


if __name__ == "__main__":
    main(sys.argv[1])
