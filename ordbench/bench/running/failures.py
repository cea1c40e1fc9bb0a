"""Turns a crash into a record that tells the user its cause."""

import re
import time
import traceback

from ordbench.bench.store import Failure
from ordbench.errors import InputError, StepError, TestSplitError, describe_error

_NO_MEMORY = re.compile(
    r"out of memory|MemoryError|can't allocate memory|not enough memory|_ALLOC_FAILED"
    r"|running low on memory",
)
_MEMORY_REMEDY = (
    "lower train.batch_size or the image size, or run fewer trials at once by raising "
    "--cpus-per-trial"
)


def lacks_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(describe_error(error)))


def drop_variables(error: BaseException | None) -> None:
    """Empty the frames of an error and of those that led to it, as they keep tensors alive."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def failure_from(error: BaseException) -> Failure:
    trace = "".join(traceback.format_exception(error))
    if lacks_memory(error) and not isinstance(error, TestSplitError):
        return _out_of_memory("running out of memory", trace)
    reason = str(error) if isinstance(error, InputError | StepError) else describe_error(error)
    return Failure(reason=reason, traceback=trace, finished=time.time())


def failure_from_death(report: str) -> Failure:
    """Make a failure from Ray's report of a process that died without an exception."""
    trace = re.sub(r"\x1b\[\d+m", "", report)
    if "running low on memory" in trace or "OutOfMemoryError" in trace:
        return _out_of_memory("its node running out of memory", trace)
    reason = f"the death of its process. If that was for lack of memory, {_MEMORY_REMEDY}"
    return Failure(reason=reason, traceback=trace, finished=time.time())


def _out_of_memory(what: str, trace: str) -> Failure:
    reason = f"{what}; {_MEMORY_REMEDY}"
    return Failure(reason=reason, traceback=trace, finished=time.time(), out_of_memory=True)
