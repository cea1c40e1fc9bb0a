"""ray_cluster.yaml, as far as it can be tried without AWS. `lab` runs its start commands."""

import copy
import shutil
import subprocess
import sys
import zipfile

import pytest

from ordbench.versions import package_files
from tests.cluster.lab import CONFIG
from tests.support import ROOT

COMMANDS = [command for key in CONFIG if key.endswith("commands") for command in CONFIG[key]]


def test_it_fits_rays_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(copy.deepcopy(CONFIG))
    validate_config(config)
    head, gpu = config["available_node_types"].values()
    assert config["auth_mode"] == "token"
    assert head["resources"] == {"CPU": 0}
    assert gpu["min_workers"] == 0
    assert gpu["max_workers"] == 8
    assert gpu["resources"]["GPU"] == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_its_commands_are_valid_shell_and_open_no_port(command):
    assert subprocess.run(["bash", "-n", "-c", command]).returncode == 0
    assert "0.0.0.0" not in command


def test_its_shell_line_activates_the_environment_once(tmp_path):
    (tmp_path / ".bashrc").touch()
    for _ in range(2):
        subprocess.run(
            ["bash", "-c", CONFIG["setup_commands"][-1]],
            env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"},
            check=True,
        )
    assert (tmp_path / ".bashrc").read_text() == "source ~/venv/bin/activate\n"


@pytest.mark.slow
def test_what_it_copies_builds_the_whole_package(tmp_path):
    (tmp_path / "checkout").mkdir()
    for there, here in CONFIG["file_mounts"].items():
        copy = shutil.copytree if (ROOT / here).is_dir() else shutil.copy
        copy(ROOT / here, tmp_path / there.removeprefix("~/"))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path]
    subprocess.run([*build, tmp_path / "checkout"], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"ordbench/{file}" for file in package_files()} <= set(wheel.namelist())
