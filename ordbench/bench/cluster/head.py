"""The local Ray's process. It prints Ray's address, and ends Ray when its input closes."""

import logging
import os
import shutil
import sys
import threading
import traceback
from contextlib import suppress

import psutil


def kill_ray_and_exit(folder: str) -> None:
    """Kill Ray's processes, which hold nothing of value. This also runs if the driver is killed."""
    for _ in range(3):  # While Ray is starting, new ones appear.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def start(folder: str, cores: int | None = None) -> None:
    import ray

    ray.init(
        "local",
        num_cpus=cores,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _temp_dir=folder,
    )
    print("address", ray.get_runtime_context().gcs_address, flush=True)


def main(folder: str, *cores: str) -> None:
    def exit_with_the_driver() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_ray_and_exit(folder)

    waiting = threading.Thread(target=exit_with_the_driver)
    waiting.start()
    try:
        start(folder, *map(int, cores))
        waiting.join()
    except BaseException:
        traceback.print_exc()
        kill_ray_and_exit(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
