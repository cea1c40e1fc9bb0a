"""`report --by` scores each level of a column, and tests the gaps between levels."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import ordbench
from ordbench.bench.store import Store
from ordbench.reports.analysis.subgroups import gap, resample
from ordbench.scoring.metrics import METRICS
from perf.made_up import MadeUp, Spec
from perf.subgroups import false_positives
from tests.support import (
    FIXTURES,
    Recorder,
    make_predictions,
    run_in_process,
    write_images,
    write_sweep,
)

IMAGES = [f"test{n}_{side}" for n in range(100) for side in ("left", "right")]
TABLE = pd.DataFrame({"image": IMAGES, "site": ["a"] * 120 + ["b"] * 72 + ["c"] * 8})
TABLE["eye"] = ["left", "right"] * 100


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    sweep = MadeUp({"softmax": Spec("softmax"), "clm": Spec()}, seeds=3, images=200)
    return sweep.write(tmp_path_factory.mktemp("store"))


@pytest.fixture
def report(stored, tmp_path):
    def call(metadata=TABLE, by="site", **flags):
        flags |= {"out": tmp_path / "out", "figures": False, "observer": Recorder()}
        return ordbench.report("made-up", stored[1].location, by=by, metadata=metadata, **flags)

    return call


def test_a_levels_score_is_scikit_learns_on_its_images(report, stored):
    plan, store = stored
    runs = [store.predictions(p.trial.id, "test") for p in plan.placed() if p.method == "clm"]
    rows = slice(120, 192)
    kappas = [cohen_kappa_score(r.rank[rows], r.predicted[rows], weights="quadratic") for r in runs]
    scores = report().table("subgroups").set_index(["method", "level", "metric"])
    found = scores.loc["clm", "b", "qwk"]
    assert found["mean"] == pytest.approx(np.mean(kappas))
    assert found.sd == pytest.approx(np.std(kappas, ddof=1))
    assert found.lo < found["mean"] < found.hi
    assert (found.images, found.groups) == (72, 36)


def test_a_small_level_is_flagged_and_not_tested(report):
    done = report(by=["site", "eye"])
    scores, gaps = done.table("subgroups"), done.table("subgroup_gaps")
    assert set(scores[scores.small].level) == {"c"}
    assert scores.query("level == 'c'").lo.isna().all()
    assert set(gaps.query("b == 'c'").verdict) == {"no test"}
    assert gaps.query("column == 'eye'").p.notna().all()
    assert "with under 30 groups: c." in Path(done.folder, "report.md").read_text()
    assert Path(done.folder, "tables/eyes-by-site.tex").exists()


@pytest.mark.parametrize("metric", ["ece", "ms", "macro_f1", "amae"])
def test_a_metric_that_depends_on_a_levels_size_has_the_gaps_of_mae_tested(report, metric):
    done = report(metric=metric)
    assert set(done.table("subgroup_gaps").metric) == {"mae"}
    assert metric in set(done.table("subgroups").metric)
    assert "may depend on a level's size" in Path(done.folder, "report.md").read_text()


def test_a_real_gap_is_found_and_copies_of_a_patients_images_add_no_certainty():
    rng = np.random.default_rng(0)
    rank, member = rng.integers(5, size=200), np.arange(200) < 100
    errors = rng.random((3, 200)) < np.where(member, 0.6, 0.2)
    runs = [make_predictions(rank, (rank + wrong) % 5, 5) for wrong in errors]

    def tested(runs, member):
        scorer = METRICS["accuracy"]
        return gap(scorer, resample(scorer, runs, member), resample(scorer, runs, ~member))

    once, rows = tested(runs, member), np.repeat(np.arange(200), 4)
    assert once.hi < 0
    copied = tested([replace(run.take(rows), group=run.group[rows]) for run in runs], member[rows])
    assert (copied.lo, copied.hi) == pytest.approx((once.lo, once.hi))


def test_a_small_level_that_has_no_errors_by_chance_is_not_taken_to_be_better():
    images, scorer = np.arange(1000), METRICS["accuracy"]
    runs = [make_predictions(images % 5, (images + (images >= 950)) % 5, 5)] * 3
    small, large = (resample(scorer, runs, rows) for rows in (images < 15, images >= 15))
    assert gap(scorer, small, large).p > 0.3


def test_few_gaps_are_found_where_there_is_none():
    assert false_positives("30 and 170", ["mae"], 200)["mae"] <= 0.08


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_scores(report, tmp_path):
    clean = report().table("subgroups")
    saved = TABLE.assign(image="C:\\scans\\" + TABLE.image + ".JPG").iloc[::-1]
    text = "Study 7\r\n\r\n" + saved.to_csv(sep=";", index=False, lineterminator="\r\n")
    (tmp_path / "meta.csv").write_bytes(text.encode("utf-8-sig"))
    assert report(tmp_path / "meta.csv").table("subgroups").equals(clean)


def test_a_level_is_one_however_it_is_spaced_or_cased(report):
    spelt = np.resize(["site 1", "Site\u00a01", "site  １"], len(TABLE))
    scores = report(TABLE.assign(site=spelt)).table("subgroups")
    assert scores.query("column == 'site'").level.nunique() == 1


def test_images_without_a_level_are_counted(report):
    done = report(TABLE.iloc[:190].replace({"site": {"b": "n/a"}}))
    assert "Left out: 80 test images without a level." in Path(done.folder, "report.md").read_text()


@pytest.mark.parametrize(
    ("metadata", "by", "message"),
    [
        (TABLE, "sight", "unknown column 'sight'"),
        (TABLE.assign(image=TABLE.image + "x"), "site", "names none of the test images"),
        (TABLE.assign(age=range(200)), "age", "has 200 levels"),
        (pd.concat([TABLE, TABLE.assign(site="d")]), "site", "give test0_left different values"),
        (None, "site", "--metadata"),
        (TABLE, None, "--by"),
    ],
    ids=["column", "images", "levels", "conflict", "no table", "no column"],
)
def test_a_wrong_table_is_refused_by_its_cause(report, metadata, by, message):
    with pytest.raises(ordbench.InputError, match=message):
        report(metadata, by)


def test_a_released_store_gets_subgroups(cli, tmp_path):
    store = shutil.copytree(FIXTURES / "format1/store", tmp_path / "old")
    images = pd.read_parquet(next(store.glob("trials/*/test.parquet"))).image
    pd.DataFrame({"image": images, "half": images.index % 2}).to_csv("meta.csv", index=False)
    (name,) = (folder.name for folder in (store / "sweeps").iterdir())
    flags = ["--by", "half", "--metadata", "meta.csv", "--out", "out", "--no-figures"]
    assert cli("report", name, "--store", store, *flags)[::2] == (0, "")
    scores = pd.read_csv("out/subgroups.csv").query("metric == 'mae'")
    pooled = (scores["mean"] * scores.images).groupby(scores.method).sum() / len(images)
    whole = pd.read_csv("out/summary.csv").query("metric == 'mae'").set_index("method")["mean"]
    assert pooled.to_dict() == pytest.approx(whole[pooled.index].to_dict())


@pytest.fixture(scope="module")
def in_split_folders(tmp_path_factory):
    """Images whose names start again in each split's folder, with one table per folder."""
    folder = tmp_path_factory.mktemp("splits")
    for split, images, sexes in (("train", 60, "FM"), ("test", 30, "MF")):
        names = [f"{n:03}.png" for n in range(images)]
        write_images(folder / "images" / split, names, size=8 + (split == "test"))
        rows = {"file_name": names, "label": np.arange(images) % 3}
        rows["sex"] = [sexes[n >= 10] for n in range(images)]
        pd.DataFrame(rows).to_csv(folder / "images" / split / "metadata.csv", index=False)
    labels = folder / "images/train/metadata.csv"
    ordbench.shard(folder / "images", folder / "shards", labels=labels, size=8, observer=Recorder())
    run_in_process(write_sweep(folder, folder / "shards", seeds=[0]), Store(folder / "store"))
    return folder


def test_test_images_never_get_the_values_of_training_rows(in_split_folders):
    def levels(metadata):
        flags = {"by": "sex", "metadata": metadata, "figures": False}
        table = ordbench.report("tiny", in_split_folders / "store", **flags).table("subgroups")
        return dict(zip(table.level, table.images, strict=True))

    paths = {
        split: in_split_folders / f"images/{split}/metadata.csv" for split in ("train", "test")
    }
    both = pd.concat(pd.read_csv(path).assign(split=split) for split, path in paths.items())
    assert levels(paths["test"]) == levels(both) == {"F": 20, "M": 10}
    for wrong in (paths["train"], pd.read_csv(paths["train"])):
        with pytest.raises(ordbench.InputError, match="Give --metadata"):
            levels(wrong)
