"""`report` on stores with grids, searches and gaps."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

import ordbench
from ordbench.bench.results.from_store import gather
from ordbench.bench.store import Failure, Result, Store
from ordbench.errors import InputError
from ordbench.reports.analysis.analysis import analyse
from ordbench.reports.content.topics import grids, training, uncertainty
from ordbench.reports.render import build_report
from ordbench.reports.settings import ReportSettings
from ordbench.reports.wording import listed
from perf.made_up import MadeUp, Spec

GRID = {"head.link": ["logit", "probit"], "train.lr": [0.01, 0.001]}
METHODS = {
    "softmax": Spec("softmax", 1.2),
    "gp": Spec("gp", 0.2),
    "regression": Spec("regression", 1.2),
    "gridded": Spec(grid=GRID),
    "searched": Spec(search=8),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return MadeUp(METHODS, seeds=3, images=200).write(tmp_path_factory.mktemp("store"))


@pytest.fixture
def copied(finished, tmp_path):
    return finished[0], Store(shutil.copytree(finished[1].location, tmp_path / "ordbench-store"))


def report(plan, store, **settings):
    plan = plan.model_copy(update={"report": ReportSettings(**settings)})
    files = build_report(gather(plan, store), with_figures=False).files
    return files["report.md"], lambda name: pd.read_csv(io.StringIO(files[f"{name}.csv"]))


def with_candidates(plan, method, change):
    entries = [
        e.model_copy(update={"candidates": change(e.candidates)}) if e.method == method else e
        for e in plan.entries
    ]
    return plan.model_copy(update={"entries": entries})


def test_it_opens_with_findings_and_ends_with_methods_and_their_sources(finished):
    page, table = report(*finished)
    findings, methods = page.split("\n## ")[1], page.split("\n## ")[-1]
    verdicts = table("pairwise").set_index("a").verdict
    assert verdicts["gp"] == "better"
    assert verdicts["regression"] == "inconclusive"
    assert "are better than softmax" in findings
    assert "not the same as equal: regression against softmax" in findings
    assert "Unfinished" not in findings
    assert "a search had a budget of 8 trials on one seed, with pruning" in methods
    assert "head.link (logit, probit) × train.lr (0.01, 0.001)" in methods
    assert methods.count("Obuchowski") == 2
    assert "Nadeau" not in methods


def cells_of(page, title):
    rows = page.partition(f"### {title}")[2].split("\n\n")[1].splitlines()[2:]
    return {row.split(" | ")[0][2:]: row.removesuffix(" |").split(" | ")[1:] for row in rows}


def test_the_main_table_has_places_marks_intervals_and_the_floor(finished):
    page, table = report(*finished)
    cells = cells_of(page, "Test scores on eyes")
    scores = table("summary").query("metric == 'qwk'").sort_values("mean", ascending=False)
    best, second = list(scores.itertuples())[:2]
    interval = rf"\[{best.lo:.3f}, {best.hi:.3f}\]"
    assert cells[best.method][0] == rf"**{best.mean:.3f} ± {best.sd:.3f}** \* {interval}"
    assert cells[second.method][0].startswith(f"*{second.mean:.3f} ± {second.sd:.3f}*")
    truth = ordbench.load_predictions("made-up", finished[1].location, method="gp")["rank"]
    assert cells["(constant floor)"][:2] == ["0.000", f"{truth.mean():.3f}"]


def test_a_single_tasks_scores_stand_once_on_the_page_and_with_their_cost_in_latex(finished):
    files = build_report(gather(*finished), with_figures=False).files
    page = files["report.md"]
    assert page.count(cells_of(page, "Test scores on eyes")["gp"][0]) == 1
    runs, _, parameters, _ = cells_of(page, "Final runs")["gp"]
    assert (runs, parameters) == ("3 of 3", "93,000")
    assert "accuracy" in files["tables/eyes-scores.tex"]
    assert "93,000" in files["tables/eyes-scores.tex"]


def test_only_a_grids_first_seeds_enter_its_anova(finished):
    page, table = report(*finished)
    anova = table("anova")
    assert anova.term.tolist() == ["link", "lr", "link:lr", "Residuals"]
    assert set(anova.methods) == {"gridded"}
    assert anova.df.sum() == 4 * 3 - 1
    assert "Every setting of gridded" in page
    assert "Every setting of searched" not in page


def test_a_search_shows_only_its_fresh_seeds_and_pruning_is_no_trouble(finished):
    page, table = report(*finished)
    searched = table("runs").query("method == 'searched'")
    assert searched.query("headline").seed.tolist() == [1000, 1001, 1002]
    assert "pruned" in set(searched.state)
    assert "### Notes" not in page

    (drawing,) = grids.search_progress(analyse(gather(*finished)).tasks[0])
    proposals = searched.query("proposal > 0")
    best = proposals.val_qwk.where(proposals.state == "done").cummax().ffill()
    assert drawing.figure.axes[0].lines[-1].get_ydata() == pytest.approx(best, nan_ok=True)


@pytest.mark.parametrize("proposed", [0, 3])
def test_an_unfinished_sweep_says_what_is_missing(copied, proposed):
    plan, store = copied
    plan = with_candidates(
        plan, "searched", lambda all: [c.model_copy(update={"fresh": ()}) for c in all[:proposed]]
    )
    store.forget(plan.entries[1].candidates[0].trials[2].id, Result)
    store.forget(plan.entries[3].candidates[1].trials[0].id, Result)
    page, table = report(plan, store)
    assert f"> - Unfinished: {16 - proposed} of 35 runs have no result" in page
    assert f"eyes lacks 1 of gp, 4 of gridded and {11 - proposed} of searched." in page
    assert "gp: 1 of 3 runs missing: seed 2." in page
    assert "searched: no setting is chosen" in page
    assert table("pairwise").n.tolist() == [2, 3, 0, 0]


def test_a_sweep_with_nothing_trained_or_proposed_still_has_a_report(finished, tmp_path):
    for entries in (finished[0].entries, finished[0].entries[-1:]):
        plan = finished[0].model_copy(update={"entries": entries, "baseline": "searched"})
        built = build_report(
            gather(with_candidates(plan, "searched", lambda _: ()), Store(tmp_path))
        )
        assert "No method has a mean test qwk." in built.files["report.md"]
        assert built.figures == []


def test_a_cell_that_is_lost_costs_only_the_anova(copied):
    plan, store = copied
    lost = next(c for c in plan.entries[3].candidates if not store.load(c.fresh[0].id, Result))
    for trial in lost.trials:
        store.forget(trial.id, Result)
        store.save(trial.id, Failure(reason="full", traceback="", finished=0, out_of_memory=True))
    page, table = report(plan, store)
    cell = "(link={}, lr={})".format(*lost.varied.values())
    assert f"There is no ANOVA of the grid of gridded: no score in the cell {cell}." in page
    assert "3 of 15 runs failed (full)" in page
    assert "Unfinished" not in page
    assert table("anova").empty
    assert table("pairwise").p.notna().all()


def test_a_winner_that_was_not_trained_again_is_said_to_be_optimistic(finished):
    plan = with_candidates(
        finished[0], "gridded", lambda all: [c.model_copy(update={"fresh": ()}) for c in all]
    )
    assert (
        "gridded: the setting that won on validation was not trained"
        in report(plan, finished[1])[0]
    )


def test_another_metric_or_decoder_changes_scores_and_never_the_choice(finished):
    _, before = report(*finished)
    _, after = report(*finished, metric="mae", decoder="mode")
    assert after("runs").query("headline").trial.equals(before("runs").query("headline").trial)
    assert set(after("pairwise").metric) == {"mae"}
    frame = ordbench.load_predictions("made-up", finished[1].location, method="gp")
    mae = (frame.filter(like="log_p").to_numpy().argmax(1) - frame["rank"]).abs().mean()
    means, old = (
        t("summary").query("metric == 'mae'").set_index("method") for t in (after, before)
    )
    derived = before("derived").set_index(["method", "variant", "metric"])["mean"]
    assert means["mean"]["gp"] == pytest.approx(mae)
    assert derived["gp", "mode", "mae"] == pytest.approx(mae)
    assert means["mean"]["regression"] == old["mean"]["regression"]


def test_the_ensemble_and_the_figures_come_from_the_saved_predictions(finished):
    frame = ordbench.load_predictions("made-up", finished[1].location, method="gp")
    probs = np.exp(frame.filter(like="log_p")).groupby(frame.image).mean()
    errors = (probs.cumsum(axis=1) < 0.5).sum(axis=1) - frame.groupby("image")["rank"].first()
    derived = report(*finished)[1]("derived").set_index(["method", "variant", "metric"])["mean"]
    assert derived["gp", "ensemble", "mae"] == pytest.approx(errors.abs().mean())

    analysed = analyse(gather(*finished)).tasks[0]
    (confusion,) = training.confusion(analysed)
    (risk,) = uncertainty.error_against_coverage(analysed)
    fractions = pd.crosstab(frame["rank"], frame.predicted, normalize="index").to_numpy()
    assert confusion.figure.axes[1].images[0].get_array().data == pytest.approx(fractions)
    curve = risk.figure.axes[1].lines[-1].get_ydata()
    assert curve[0] < curve[-1] == pytest.approx((frame["rank"] - frame.predicted).abs().mean())


def test_compare_repeats_a_reports_statistics_from_its_frames(finished, compare):
    _, table = report(*finished)
    predictions = ordbench.load_predictions("made-up", finished[1].location)
    columns = ["diff", "lo", "hi", "p", "p_holm"]
    again = compare(predictions, "--baseline", "softmax")("pairwise")
    pd.testing.assert_frame_equal(again[columns], table("pairwise")[columns])

    frame = ordbench.load_runs("made-up", finished[1].location)
    assert list(frame.columns) == list(table("runs").columns)
    again = compare(frame, "--factors", "head.link,train.lr")("anova")
    pd.testing.assert_frame_equal(again[["term", "F"]], table("anova")[["term", "F"]])
    with pytest.raises(InputError, match="Did you mean 'gp'"):
        ordbench.load_predictions("made-up", finished[1].location, method="gpp")


def test_flags_override_the_sweeps_keys(cli, copied, tmp_path):
    plan, store = copied
    asked = ReportSettings(margin=0.5, images=True, figures=False)
    store.save_plan(plan.model_copy(update={"report": asked}))
    status, out, _ = cli("report", "made-up", "--baseline", "regression", "--metric", "accuracy")
    assert status == 0
    assert out.splitlines()[-1] == f"Report: {store.location}/sweeps/made-up/report/report.html"
    assert "softmax is equivalent, within ±0.5, to regression" in out
    assert "No images of eyes are shown" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metric qkw", "--metric: unknown metric 'qkw'. Did you mean 'qwk'?"),
        ("--baseline sofmax", "Did you mean 'softmax'?"),
        ("--decoder interval", "--decoder: unknown decoder 'interval'"),
        ("--coverage 90", "--coverage: should be less than 1"),
        ("--images", "--images needs the data set of eyes"),
    ],
)
def test_a_wrong_flag_is_named(cli, finished, tmp_path, flags, message):
    arguments = ("made-up", "--store", finished[1].location, "--out", "out", *flags.split())
    status, _, errors = cli("report", *arguments)
    assert message in errors
    assert status == 2
    assert list(tmp_path.iterdir()) == []


def test_a_stored_report_keeps_no_figure_of_an_earlier_one(tmp_path):
    store = Store(tmp_path)
    store.save_report("s", {"figures/samples.pdf": b"private", "figures/kept.pdf": b"old"})
    store.save_report("s", {"figures/kept.pdf": b"new"})
    assert store.report("s") == {"figures/kept.pdf": b"new"}


def test_a_head_with_a_variance_is_asked_whether_that_finds_its_errors(finished):
    text, table = report(*finished)
    aucs = table("derived").query("variant == 'doubt'")
    assert aucs.method.tolist() == ["gp", "gp"]
    row = text.partition("as an AUC")[2].partition("| gp |")[2].partition("\n")[0]
    for mean in aucs["mean"]:
        assert f"{mean:.3f}" in row


def test_the_findings_name_the_method_that_validation_chooses_whatever_its_test_score(copied):
    plan, store = copied
    for trial in plan.entries[0].candidates[0].trials:
        result = store.load(trial.id, Result)
        store.save(trial.id, result.model_copy(update={"val": result.val | {"qwk": 1.0}}))
    page, table = report(plan, store, metric="mae")
    mae = table("summary").set_index(["method", "metric"])["mean"]["softmax", "mae"]
    assert f"Validation chooses softmax, by its qwk. Its mean test mae is {mae:.3f} (95%" in page
    assert "gp has the lowest mean test mae" in page
    store.forget(trial.id, Result)
    assert "Validation chooses" not in report(plan, store)[0]


def test_the_findings_say_when_validation_chooses_among_equals(copied):
    plan, store = copied
    for entry, kappa in zip(plan.entries, (1.0, 1.0 - 1e-15), strict=False):
        for trial in entry.candidates[0].trials:
            result = store.load(trial.id, Result)
            store.save(trial.id, result.model_copy(update={"val": result.val | {"qwk": kappa}}))
    second = plan.entries[1].method
    assert f"chooses softmax, by its qwk, in a tie with {second}. " in report(plan, store)[0]


def test_no_method_is_charged_for_the_features_that_all_share(copied):
    plan, store = copied
    for trial, features in zip(plan.entries[0].candidates[0].trials, (90, 0, 0), strict=True):
        cost = {"seconds": features + 2.0, "phases": {"features": features}}
        store.save(trial.id, store.load(trial.id, Result).model_copy(update=cost))
    assert report(plan, store)[1]("runs").query("method == 'softmax'").seconds.tolist() == [2] * 3


def test_what_searches_and_settings_share_is_said_once(tmp_path):
    methods = {"a": Spec(search=2), "b": Spec("gp", search=2), "c": Spec("softmax", search=3)}
    plan, store = MadeUp(methods, seeds=2, images=50).write(tmp_path)
    a, b, c = plan.entries
    space = b.search.space | {"head.likelihood": {"choice": ["logistic", "gaussian"]}}
    b = b.model_copy(update={"search": b.search.model_copy(update={"space": space})})
    page, _ = report(plan.model_copy(update={"entries": (a, b, c)}), store)
    assert "For each of a and b, a search had a budget of 2 trials" in page
    assert "For b, it also covered head.likelihood among logistic, gaussian." in page
    assert "For c, a search had a budget of 3 trials" in page
    assert page.count("train.lr from 1e-05 to 0.01 on a log scale") == 2
    assert page.count("epochs=20") == 1
    assert "- b, head: name=gp, likelihood=logistic, decoder=interval\n" in page


def test_the_untrained_floors_rate_is_no_part_of_the_methods(finished):
    entry = finished[0].entries[0]
    options = {"head": {}, "backbone": {}, "augment": {}, "train": {"lr": 0.77}}
    changed = {"head": "constant", "options": options}
    trials = [trial.model_copy(update=changed) for trial in entry.candidates[0].trials]
    plan = with_candidates(
        finished[0], entry.method, lambda all: [all[0].model_copy(update={"trials": trials})]
    )
    assert "at a learning rate of 0.001 (constant" in report(plan, finished[1])[0]


@pytest.mark.parametrize(
    ("items", "text"), [("ab", "a and b"), ("abc", "a, b and c"), ("abcd", "a, b and 2 more")]
)
def test_a_list_counts_its_rest_unless_that_is_one_item(items, text):
    assert listed(items, most=2) == text
