"""Tries a kernel on each GPU. Run as a script, it prints what it found as JSON.

torch lists every GPU that the driver knows, also one that its build has no kernels for. This file
imports nothing of ordbench, so that any interpreter with torch can run it by its path.
"""

import json
import warnings

import torch


def kernel_problem(index: int) -> str:
    """Train a tiny convolution on that GPU for one step. Return why it failed, or empty text."""
    with warnings.catch_warnings(record=True) as warned, torch.enable_grad():
        warnings.simplefilter("always")
        try:
            weight = torch.ones(4, 3, 3, 3, device=f"cuda:{index}", requires_grad=True)
            maps = torch.conv2d(weight.new_ones(2, 3, 8, 8), weight).flatten(1)
            (maps @ maps.T).sum().backward()
            torch.cuda.synchronize(index)
        except Exception as error:  # torch raises several kinds, even AssertionError.
            # A warning names the cause, such as the card's age, where the error names a symptom.
            reason = str(warned[0].message if warned else error)
            words = " ".join(reason.strip().splitlines()[:2]).split()
            return " ".join(words).removesuffix(".") or repr(error)
    return ""


def main() -> None:
    problems = [kernel_problem(index) for index in range(torch.cuda.device_count() or 1)]
    names = [None if why else torch.cuda.get_device_name(i) for i, why in enumerate(problems)]
    print(json.dumps({"names": names, "problem": next(filter(None, problems), "")}))


if __name__ == "__main__":
    main()
