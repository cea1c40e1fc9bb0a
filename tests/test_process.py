import platform
import subprocess
import sys

import pytest

STEPS_IN_A_THREAD = """
import resource, threading
from ordbench.process import keep_freed_memory

def steps():
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        activations = [b"x" * (20 << 20) for _ in range(8)]
        del activations
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)

keep_freed_memory()
threading.Thread(target=steps).start()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_a_thread_keeps_the_memory_of_one_step_for_the_next():
    output = subprocess.check_output([sys.executable, "-c", STEPS_IN_A_THREAD])
    first, _, last = map(int, output.split())
    assert last < first / 10
