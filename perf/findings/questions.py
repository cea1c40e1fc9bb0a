"""One section of tables and figures for each question that the benchmark answers."""

from collections.abc import Mapping

from ordbench.reports.analysis.comparison import PAIRED_T, Comparison, with_verdicts
from ordbench.reports.document import Section
from ordbench.reports.stats.differences import paired_t
from ordbench.reports.tables import Cell, Table
from ordbench.reports.wording import interval, number, p_value, signed
from perf.findings import BASELINE
from perf.findings.plots import Panels, forest, row_names
from perf.findings.tracks import Track, question

KAPPA = "test kappa minus softmax's"
FAMILIES = ("clm", "gp", "unimodal", "corn", "clm_kappa", "kappa_loss")
MANY_RANKS = {"13 ranks (pointing)": "pointing", "40 ranks (utkface)": "utkface"}
MARKS = {"better": "▲", "worse": "▼", "equivalent": "="}
LEGEND = "▲ is better than softmax, ▼ worse and = equivalent, after Holm's correction."
CUSTOMARY = (
    "Softmax's customary decoder is the mode. A loss on the expected rank is decoded by that, and "
    "the median stands in for a latent's interval. Heads without probabilities are left blank. "
    "MAE is averaged over the data sets with 4 to 6 ranks, since it grows with their number."
)


def estimate(comparison: Comparison) -> str:
    d = comparison.difference
    return f"{signed(d.diff)} {interval(d.lo, d.hi)}" if d.tested else signed(d.diff)


def mark(comparison: Comparison | None) -> str:
    return MARKS.get(comparison.verdict, "") if comparison else ""


def side_by_side(title: str, columns: Panels, note: str = "") -> Table:
    """Make a table with one marked difference per method and column."""

    def cell(comparison: Comparison | None) -> Cell:
        return Cell(estimate(comparison) if comparison else "", mark=mark(comparison))

    methods = row_names(columns)
    rows = [[name, *(cell(column.get(name)) for column in columns.values())] for name in methods]
    return Table(title, ["method", *columns], rows, note=f"{LEGEND} {note}")


def highest_first(comparisons: Mapping[str, Comparison]) -> dict[str, Comparison]:
    return dict(sorted(comparisons.items(), key=lambda item: -item[1].difference.diff))


def with_few_ranks(track: Track) -> Track:
    return track.only([t for t in track.tasks if t not in MANY_RANKS.values()], track.methods)


def mae_columns(track: Track) -> dict[str, dict[str, Comparison]]:
    return {
        "MAE, customary decoders": track.pooled("mae_customary"),
        "MAE, the median for all": track.pooled("mae_median"),
    }


def kappa_tables(track: Track) -> list[Table]:
    """Give each method's mean difference from softmax, and its kappa on each data set."""
    pooled = highest_first(track.pooled("qwk"))
    rows = [
        [name, estimate(c), p_value(c.p_holm), c.verdict if c.difference.tested else "no test"]
        for name, c in pooled.items()
    ]
    header = ["method", KAPPA, "Holm p", "verdict"]
    means, by_task = track.means("qwk"), {t: track.comparisons("qwk", t) for t in track.tasks}
    scores = [
        [name, *(Cell(number(means[t][name]), mark=mark(by_task[t].get(name))) for t in by_task)]
        for name in [BASELINE, *pooled]
    ]
    return [
        Table("Random-effects means over the data sets", header, rows, (0, 3)),
        Table("Test kappa on each data set", ["method", *by_task], scores, note=LEGEND),
    ]


def one_decoder(track: Track) -> Section:
    figure = forest("data-sets", "By data set", KAPPA, track.by_task("qwk", FAMILIES))
    return Section("Kappa with one decoder for all", [*kappa_tables(track), figure])


def decoders(track: Track) -> Section:
    shared = highest_first(track.pooled("qwk"))
    kappas = {
        "Each method's customary decoder": track.pooled("qwk_customary"),
        "The kappa rule for all": shared,
    }
    few = with_few_ranks(track)
    columns = ("qwk_customary", "qwk", "mae_customary", "mae_median")
    softmax = [track.means(column).loc[BASELINE] for column in columns]
    rows = [[task, *(number(scores[task]) for scores in softmax)] for task in track.tasks]
    rows.append(["plain mean", *(number(scores.mean()) for scores in softmax[:2]), "", ""])
    header = ["data set", "kappa, mode", "kappa, kappa rule", "MAE, mode", "MAE, median"]
    gp = {
        "Against softmax's mode": few.by_task("mae_customary", ["gp"])["gp"],
        "Against softmax's median": few.by_task("mae_median", ["gp"])["gp"],
    }
    blocks = [
        forest("decoders", f"Means over {len(track.tasks)} data sets", KAPPA, kappas),
        side_by_side("Each method minus softmax", kappas | mae_columns(few), CUSTOMARY),
        Table("The same softmax runs under each decoder", header, rows),
        forest("gp", "The GP's MAE, by its median", "the GP's test MAE minus softmax's", gp),
    ]
    return Section("How much of a gain is the decoder", blocks)


def less_data(full: Track, tenth: Track) -> Section:
    full = full.only(tenth.tasks, tenth.methods)
    before, after = (t.means("qwk") - t.means("qwk").loc[BASELINE] for t in (full, tenth))
    changes = [
        Comparison(name, BASELINE, paired_t(change), PAIRED_T, len(change), "")
        for name, change in (after - before).drop(BASELINE).iterrows()
    ]
    panels = {"All training images": full.pooled("qwk"), "A tenth of them": tenth.pooled("qwk")}
    columns = panels | {"Change": {c.a: c for c in with_verdicts(changes, question("qwk"))}}
    note = "The change is the plain mean over the data sets, with their t interval."
    blocks = [
        forest("tenth", f"Means over {', '.join(tenth.tasks)}", KAPPA, panels),
        side_by_side("Kappa minus softmax's", columns, note),
    ]
    return Section("With a tenth of the training images", blocks)


def many_ranks(track: Track) -> Section:
    few = with_few_ranks(track)
    panels = {f"4 to 6 ranks ({len(few.tasks)} data sets)": highest_first(few.pooled("qwk"))}
    panels |= {title: track.comparisons("qwk", task) for title, task in MANY_RANKS.items()}
    errors = {"MAE with 40 ranks, by the median": track.comparisons("mae_median", "utkface")}
    blocks = [
        forest("ranks", "By the number of ranks", KAPPA, panels),
        side_by_side("Kappa and MAE minus softmax's", panels | errors),
    ]
    return Section("With many ranks", blocks)


def calibration(track: Track) -> Section:
    raw = dict(reversed(highest_first(track.pooled("ece")).items()))
    panels = {"As trained": raw, "After temperature scaling": track.pooled("ece_scaled")}
    before, after = (number(track.means(s).loc[BASELINE].mean()) for s in ("ece", "ece_scaled"))
    note = f"Softmax's plain mean is {before} as trained, and {after} after scaling."
    title = f"Means over {len(track.tasks)} data sets"
    blocks = [
        forest("calibration", title, "test ECE minus softmax's", panels),
        side_by_side("Expected calibration error minus softmax's", panels, note),
    ]
    return Section("Calibration", blocks)


def best_on_validation(track: Track) -> Table:
    softmax = track.means("qwk").loc[BASELINE]
    rows = []
    for task in track.tasks:
        chosen = track.chosen_on_validation(task)
        kappas = (chosen.val_qwk.mean(), chosen.qwk.mean(), softmax[task])
        rows.append([task, ", ".join(chosen.method), *map(number, kappas)])
    header = ["data set", "method, in each fold", "validation", "test", "softmax's test"]
    return Table("Kappa of the best method on validation", header, rows, (0, 1))


def chosen_on_validation(track: Track) -> Section:
    return Section("The method that validation chooses", [best_on_validation(track)])


def end_to_end(scratch: Track, frozen: Track) -> Section:
    shared = highest_first(scratch.pooled("qwk"))
    kappas = {
        "Customary decoders": scratch.pooled("qwk_customary"),
        "The kappa rule for all": shared,
        "The same, on frozen features": frozen.only(scratch.tasks, scratch.methods).pooled("qwk"),
    }
    others = mae_columns(with_few_ranks(scratch)) | {
        "ECE": scratch.pooled("ece"),
        "ECE after scaling": scratch.pooled("ece_scaled"),
    }
    mode, rule = (number(scratch.means(s).loc[BASELINE].mean()) for s in ("qwk_customary", "qwk"))
    note = f"Softmax's plain mean is {mode} by the mode, and {rule} by the kappa rule."
    title = f"End to end, means over {len(scratch.tasks)} data sets"
    by_task = scratch.by_task("qwk", list(shared))
    blocks = [
        *kappa_tables(scratch),
        forest("end-to-end", title, KAPPA, kappas),
        side_by_side("Kappa minus softmax's", kappas, note),
        side_by_side("Errors minus softmax's", others, CUSTOMARY),
        forest("end-to-end-data-sets", "End to end, by data set", KAPPA, by_task),
        best_on_validation(scratch),
    ]
    return Section("End to end", blocks)
