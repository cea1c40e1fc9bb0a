"""Python runs this at the start of each process that a test starts, Ray's and MLflow's too.

It does what `ordbench.process.collect_less_often` does, which saves a quarter of the time that
importing torch, Ray or MLflow takes. It cannot import ordbench, which some test hosts lack.
"""

import atexit
import gc

gc.set_threshold(100_000, 20, 100)
atexit.register(gc.freeze)
