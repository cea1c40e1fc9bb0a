"""No command replaces or deletes a file that it did not write, or that the user has edited."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.bench.store.filesystem import Storage
from ordbench.bench.store.outputs import REPORT_RECORD, save_report_in
from ordbench.errors import InputError
from tests.support import FIXTURES, write_images

SCORES = FIXTURES / "golden/heads_seeds.csv"
WRITE_A_REPORT = {
    "report": ["report", "frozen", "--store", "store"],
    "compare": ["compare", SCORES],
    "evaluate": ["evaluate", "frozen", "../format1/shards", "--store", "store", "--in-process"],
}
WRITE_A_FILE = {
    "predict": ["predict", "model", "photos", "--out"],
    "inspect": ["inspect", "shards", "--sheet"],
}


@pytest.fixture
def cli(cli, tmp_path, monkeypatch, dataset):
    """Runs commands in a folder with a store, a model, shards and photos."""
    shutil.copytree(FIXTURES / "format1/shards", tmp_path / "format1/shards")
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format2-frozen", tmp_path / "work"))
    shutil.copytree(dataset.folder, "shards")
    write_images(Path("photos"), [f"{rank}/{n}.png" for rank in range(2) for n in range(10)])
    return cli


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", WRITE_A_REPORT.values(), ids=WRITE_A_REPORT)
def test_a_report_never_replaces_a_manuscripts_files(cli, command):
    tables = r"\input{tables/cohort}\label{tab:cohort}"
    write(
        {"paper/references.bib": "@a", "paper/tables.tex": tables, "paper/tables/cohort.tex": "b"}
    )
    before = contents("paper")
    status, _, errors = cli(*command, "--no-figures", "--out", "paper")
    assert status == 2
    assert "paper/references.bib" in errors
    assert "--out, or --overwrite" in errors
    assert contents("paper") == before

    assert cli(*command, "--no-figures", "--out", "paper", "--overwrite")[0] == 0
    assert Path("paper/tables/cohort.tex").read_text() == "b"


def test_a_report_replaces_its_own_files_until_the_user_edits_one(cli):
    command = ["compare", SCORES, "--no-figures", "--out", "paper"]
    write({"paper/article.tex": "Mine."})
    assert cli(*command)[0] == 0
    assert cli(*command, "--baseline", "softmax")[0] == 0
    write({"paper/methods.tex": "In my own words."})
    before = contents("paper")
    assert "paper/methods.tex, which you have edited" in cli(*command)[2]
    assert contents("paper") == before


def test_the_report_in_a_store_keeps_the_users_figures(cli):
    mine = Path("store/sweeps/frozen/report/figures/mine.pdf")
    write({mine: "Mine."})
    assert cli(*WRITE_A_REPORT["report"], "--no-figures")[0] == 0
    assert mine.read_text() == "Mine."


NAMES = st.sampled_from(["a.csv", "b.tex", "figures/c.pdf"])
STEP = st.tuples(st.booleans(), st.dictionaries(NAMES, st.integers(0, 3)))


@given(steps=st.lists(STEP, max_size=8))
def test_in_any_order_of_reports_and_edits_only_the_users_text_and_the_last_report_stay(
    tmp_path_factory, steps
):
    folder, mine, report = tmp_path_factory.mktemp("out"), {}, {}
    for is_an_edit, versions in steps:
        files = {name: f"{is_an_edit} {version}" for name, version in versions.items()}
        if is_an_edit:
            write({folder / name: text for name, text in files.items()})
            mine |= files
        elif files.keys() & mine.keys():
            with pytest.raises(InputError, match="Nothing was written"):
                save_report_in(folder, files, overwrite=False)
        else:
            save_report_in(folder, report := files, overwrite=False)
        found = {str(p.relative_to(folder)): c.decode() for p, c in contents(folder).items()}
        found.pop(REPORT_RECORD, None)
        assert found == report | mine


def test_a_report_that_was_cut_off_can_be_written_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_report_in(Path("out"), {"a": "1", "b": "1"}, overwrite=False)
    real = Storage.write
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(Storage, "write", lambda s, n, c: 1 / 0 if n == "b" else real(s, n, c))
        save_report_in(Path("out"), {"a": "2", "b": "2"}, overwrite=False)
    save_report_in(Path("out"), {"a": "3", "b": "3"}, overwrite=False)
    assert [Path("out", name).read_text() for name in "ab"] == ["3", "3"]


def test_a_record_from_elsewhere_deletes_nothing_outside_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_report_in(Path("out"), {"a": "Mine."}, overwrite=False)
    record = json.loads(Path("out", REPORT_RECORD).read_text())
    record["digests"]["../notes.txt"] = record["digests"]["a"]
    write({"notes.txt": "Mine.", f"out/{REPORT_RECORD}": json.dumps(record)})
    save_report_in(Path("out"), {}, overwrite=False)
    assert Path("notes.txt").exists()


@pytest.mark.parametrize("name", ["paper", "paper/tables", "paper/report.html/inside"])
def test_a_file_or_folder_in_the_way_is_named_before_anything_is_written(cli, name):
    write({name: "Mine."})
    status, _, errors = cli("compare", SCORES, "--no-figures", "--out", "paper", "--overwrite")
    assert status == 2
    assert "--out" in errors
    assert list(contents("paper")) in ([], [Path(name)])


@pytest.mark.parametrize("command", WRITE_A_FILE.values(), ids=WRITE_A_FILE)
def test_a_single_file_is_replaced_only_as_it_was_written(cli, command):
    assert cli(*command, "out")[0] == 0
    assert cli(*command, "out")[0] == 0
    Path("out").write_bytes(edited := Path("out").read_bytes() + b"photos/x.png,1,1,0,2\n")
    assert (
        f"which you have edited. Nothing was written. Give another file to {command[-1]}"
        in (cli(*command, "out")[2])
    )
    assert Path("out").read_bytes() == edited
    assert "no record of writing" in cli(*command, "photos/0/0.png")[2]
    assert cli(*command, "out", "--overwrite")[0] == 0


@pytest.mark.parametrize("name", ["extra-00001.tar", "manifest.json"])
def test_importing_again_never_deletes_what_the_manifest_does_not_list(cli, name):
    write({f"shards/{name}": "Mine."})
    before = contents("shards")
    status, _, errors = cli("shard", "photos", "shards", "--overwrite")
    assert status == 2
    assert "holds other files than a data set" in errors
    assert contents("shards") == before


def test_clean_keeps_the_users_folders_that_are_named_like_its_own(cli, cold_cache):
    in_store = ["features/a.npy", "claims/2020.csv", "drivers/x.py"]
    in_store.append("trials/first/checkpoint.safetensors")
    mine = [Path("store", name) for name in in_store]
    mine += [cold_cache / "weights/best.pt", cold_cache / "plugins/mine.py"]
    write(dict.fromkeys(mine, "Mine."))
    assert cli("clean", "--store", "store")[0] == 0
    assert all(path.exists() for path in mine)
