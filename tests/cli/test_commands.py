"""The commands that start no Ray."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import FIXTURES, ROOT, ordbench, run_in_process, write_images, write_sweep

FORMAT_1 = FIXTURES / "format1"


def test_shard_then_inspect(cli, tmp_path):
    write_images(tmp_path / "in", [f"{rank}/{n}.png" for rank in ("[b]", "a") for n in range(10)])
    status, out, _ = cli("shard", "in", "out", "--order", "[b], a", "--size", "5")
    assert status == 0
    assert "[b]" in out
    described = json.loads(cli("inspect", "out", "--json")[1])
    assert described["ranks"] == ["[b]", "a"]
    assert described["size"] == [5, 5]
    assert described["counts"] == {"train": [7, 7], "val": [1, 1], "test": [2, 2]}


def test_inspect_counts_a_fold_checks_the_shards_and_draws_a_sheet(cli, tmp_path, folded):
    copy = shutil.copytree(folded.folder, tmp_path / "copy")
    status, out, _ = cli("inspect", copy, "--fold", 2, "--sheet", "s.png")
    assert "in fold 2 of 0 to 2" in out
    assert "Audit: 0 groups across" in out
    assert status == 0
    assert (tmp_path / "s.png").read_bytes() == (copy / "contact-sheet.png").read_bytes()
    assert len(json.loads(cli("inspect", copy, "--json")[1])["folds"]) == 3
    shard = copy / "all-00007.tar"
    shard.write_bytes(shard.read_bytes()[:-1] + b"x")
    status, _, errors = cli("inspect", copy)
    assert "all-00007.tar does not match" in errors
    assert status == 2


def test_check_lists_each_rule_and_fails_with_status_1(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert cli("check", "clm", "link=probit", "batch_norm=true")[0] == 0
    assert "ok    stays as it is when frozen" in cli("check", "small_cnn", "--size", "16")[1]
    (tmp_path / "m.py").write_text(
        "from ordbench.heads.softmax import Softmax\n"
        "class Mine(Softmax):\n def parameter_groups(self): return []"
    )
    status, out, errors = cli("check", "m.py:Mine")
    assert errors == "Error: m.py:Mine failed 1 of 13 checks.\n"
    assert status == 1
    assert "FAIL  updates each parameter: no stage updates logits.weight" in out


def test_plan_counts_and_writes_nothing(cli, tmp_path, dataset):
    status, out, _ = cli("plan", write_sweep(tmp_path, dataset.folder, grid={"train.lr": [1, 2]}))
    assert status == 0
    assert "12 trials, 0 done, 12 to do" in out
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.yaml"]


def test_plan_lists_a_range_once_for_all_tasks_that_share_it(cli, tmp_path, dataset):
    data = {"data": {"path": str(dataset.folder)}}
    tasks = {"a": data, "b": data | {"space": {"train.lr": {"log": [1, 2]}}}}
    keys = {"methods": {"m": {"head": {"name": "softmax"}}}, "tasks": tasks}
    sweep = write_sweep(tmp_path, dataset.folder, search={"trials": 2, "defaults": True}, **keys)
    lines = [line.split() for line in cli("plan", sweep)[1].splitlines()]
    assert [(line[1], line[-1]) for line in lines if "log" in line] == [
        ("train.weight_decay", "all"),
        ("train.lr", "b"),
    ]


@pytest.mark.parametrize(
    ("kind", "name"),
    [("heads", "gp"), ("backbones", "timm"), ("metrics", "qwk"), ("formats", "medmnist")],
)
def test_list_puts_the_name_first_and_the_docs_cover_it(cli, kind, name):
    names = [line.split()[0] for line in cli("list", kind)[1].splitlines()]
    docs = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    assert name in names
    assert [name for name in names if f"`{name}`" not in docs] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shard gone out", "gone does not exist"),
        ("shard in out", "cut.jpg cannot be read"),
        ("shard in out --format folder", "Did you mean 'folders'"),
        ("shard in out --labels gone.csv", "gone.csv does not exist"),
        ("shard in out --group-col patient", "--labels"),
        ("shard sweep.yaml out", "not a whole .npz"),
        ("shard in out --group-pattern (", "no regular expression"),
        ("shard in out --folds 3 --partitions 2", "two protocols"),
        ("shard in out --test-share 0.95", "sum to below 1"),
        ("shard in out --category urban", "--category is for --format aesthetics"),
        ("shard in out --format eyepacs", "holds no trainLabels.csv"),
        ("shard in .", "Name a new folder inside it"),
        ("shard in http://127.0.0.1/out", "cannot be written to"),
        ("inspect simplecache::s3://a/b", "unknown kind of URL"),
        ("inspect ~nobody-at-all", "does not exist"),
        ("inspect pipe:true", "does not exist"),
        ("inspect in", "has no manifest.json"),
        ("list head", "Did you mean 'heads'"),
        ("check clmm", "Did you mean 'clm'"),
        ("check clm link", "key=value"),
        ("check clm link=logti", "Did you mean 'logit'"),
        ("check gone.py:Mine", "gone.py does not exist"),
        ("plan gone.yaml", "gone.yaml does not exist"),
        ("run sweep.yaml --store sweep.yaml", "is a file"),
        ("run sweep.yaml --store nope://x", "cannot open the store"),
        ("run sweep.yaml --gpus-per-trial 2", "from 0 to 1"),
        ("run sweep.yaml --cores 0", "--cores: should be greater than or equal to 1"),
        ("run sweep.yaml --in-process --address auto", "--in-process is for a run on this machine"),
        ("run sweep.yaml --cores 1 --address auto", "--cores is for a run on this machine"),
        ("shard in out --size 0", "--size: give a side from 1 to 4096"),
        ("run sweep.yaml --in-process", "'vgg11' cannot be built for images of 8 × 8"),
        ("report sweep.yaml", "holds no sweep"),
        ("ui", "holds no sweep"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(cli, tmp_path, dataset, arguments, message):
    write_images(tmp_path / "in", [f"{rank}/{n}.png" for rank in "12" for n in range(3)])
    shutil.copy(FIXTURES / "awkward/truncated.jpg", tmp_path / "in/1/cut.jpg")
    task = {"data": {"path": str(dataset.folder)}, "backbone": {"name": "timm", "model": "vgg11"}}
    write_sweep(tmp_path, dataset.folder, tasks={"t": task})
    status, _, errors = cli(*arguments.split())
    assert errors.count("Error: ") >= 1
    assert status == 2
    assert message in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "sweep.yaml"]


@pytest.mark.slow
@pytest.mark.parametrize("sweep", ["tiny", "sweep.yaml"])
def test_report_needs_neither_the_images_nor_torch(tmp_path, monkeypatch, dataset, store, sweep):
    shards = shutil.copytree(dataset.folder, tmp_path / "shards")
    run_in_process(write_sweep(tmp_path, shards, seeds=[0]), store)
    shutil.rmtree(shards)
    (tmp_path / "blocked").mkdir()
    for package in ("torch", "ray", "mlflow"):
        (tmp_path / "blocked" / f"{package}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "blocked"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")  # Nor a terminal that knows ±.
    done = ordbench("report", sweep, "--out", "out", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("Report: out/report.html\n")
    assert "<table>" in (tmp_path / "out/report.html").read_text()


def test_a_file_that_cannot_be_compared_with_an_old_run_is_not_answered_for(cli):
    shutil.copy(FORMAT_1 / "sweep.yaml", ".")
    status, _, errors = cli("report", "sweep.yaml", "--store", FORMAT_1 / "store", "--out", "out")
    assert status == 2
    assert "give the name 'tiny'" in errors


@pytest.mark.parametrize("read", ["cache", "stream"])
def test_an_altered_shard_stops_a_run_before_any_training(cli, tmp_path, dataset, cold_cache, read):
    shard = shutil.copytree(dataset.folder, tmp_path / "copy") / "test-00000.tar"
    shard.write_bytes(b"x" + shard.read_bytes()[1:])
    tasks = {"t": {"data": {"path": "copy", "read": read}}}
    status, _, errors = cli("run", write_sweep(tmp_path, None, tasks=tasks), "--in-process")
    assert f"{shard} does not match" in errors
    assert status == 2
    assert not (tmp_path / "ordbench-store").exists()


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], {"numpy", "torch", "ray"}),
        *(
            (["list", kind], {"pandas", "torch", "ray"})
            for kind in ("heads", "backbones", "metrics", "formats")
        ),
    ],
)
def test_help_and_lists_load_no_heavy_library(arguments, unused):
    command = [sys.executable, "-X", "importtime", "-m", "ordbench", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert loaded & unused == set()
