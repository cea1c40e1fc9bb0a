"""The methods section of a paper, which names only what this report did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ordbench.errors import count
from ordbench.reports.analysis import Analysis
from ordbench.reports.comparison import CORRECTED_T, PAIRED_T, SEEDS_AND_GROUPS
from ordbench.reports.digest import CONFORMAL
from ordbench.reports.metrics import METRICS, RESAMPLES
from ordbench.reports.references import REFERENCES, cite
from ordbench.reports.results import Method, Recipe, Results, Task
from ordbench.reports.stats import LEVEL
from ordbench.reports.wording import listed, spelt_out
from ordbench.settings import describe_setting, describe_value

_TESTS = {
    SEEDS_AND_GROUPS: (
        "On one split, runs were paired by seed, and the variance of the mean difference was that "
        "over seeds plus a jackknife variance over the groups of test images "
        f"{cite('obuchowski')}, with the critical value for unequal variances {cite('cochran')}. "
        "This seeds-and-groups test covers the randomness of training and the sampling of the "
        "test set, but not the choice of settings or of the training split."
    ),
    CORRECTED_T: (
        "On several folds, the seeds of each fold were averaged, and differences were paired by "
        "fold and tested with the corrected t-test, which allows for overlapping training sets "
        f"{cite('nadeau')}."
    ),
    PAIRED_T: (
        "As only scores were at hand, runs were paired by seed and compared with the paired "
        "t-test. It covers the randomness of training, and so holds for this test set only."
    ),
}


def paragraphs(analysis: Analysis) -> list[str]:
    results = analysis.results
    training = [*_training(results), *_tuning(results)] if results.selected_by else []
    return [" ".join(part) for part in (training, list(_statistics(analysis))) if part]


def settings_in_full(task: Task) -> list[str]:
    """Each method's settings in full, as its first final run had them. Shared ones stand once."""
    described = {
        method.name: _parts(recipe)
        for method in task.methods
        if method.headline and (recipe := method.headline[0].recipe)
    }
    first = next(iter(described.values()), {})
    shared = {k: v for k, v in first.items() if all(v == own.get(k) for own in described.values())}
    lines = [f"All methods, {part}: {text}" for part, text in shared.items()]
    for name, own in described.items():
        lines += [f"{name}, {part}: {text}" for part, text in own.items() if part not in shared]
    return lines


def _parts(recipe: Recipe) -> dict[str, str]:
    names = {"head": recipe.head, "backbone": recipe.backbone}
    parts = {}
    for part, options in recipe.options.items():
        given = describe_setting({k: v for k, v in options.items() if v is not None})
        parts[part] = ", ".join(filter(None, (names.get(part), given))) or "none"
    return parts


def _training(results: Results) -> Iterator[str]:
    trained = {task.name: _trained(task.methods) for task in results.tasks}
    heads = dict.fromkeys(recipe.head for own in trained.values() for recipe in own)
    named = [f"{h} {cite(f'head {h}')}" if f"head {h}" in REFERENCES else h for h in heads]
    methods = {method.name for task in results.tasks for method in task.methods}
    seeds = results.tasks[0].seeds
    yield (
        f"We trained {count(len(methods), 'method')} on {count(len(results.tasks), 'task')} with "
        f"{count(len(seeds), 'seed')} ({', '.join(map(str, seeds))})"
        + f", using the head{'s' * bool(named[1:])} {listed(named)}" * bool(named)
        + "."
    )
    by_text = defaultdict(list)
    for task, own in trained.items():
        if own:
            by_text[_in_brief(own)].append(task)
    for text, tasks in by_text.items():
        yield f"On {listed(tasks)}, {text}."
    yield (
        f"Each run kept the epoch with the best {spelt_out(str(results.selected_by))} on the "
        "validation split. The test split had no part in any choice."
    )
    if decoder := results.question.decoder:
        yield (
            f"After those choices, ranks were decoded again as the {decoder} of the saved "
            "probabilities, for the heads that have any."
        )


def _trained(methods: Iterable[Method]) -> list[Recipe]:
    """A search's proposals are described by its space."""
    runs = (run for method in methods for run in method.runs if run.proposal is None)
    return [run.recipe for run in runs if run.recipe]


def _in_brief(recipes: Sequence[Recipe]) -> str:
    def either(values: Iterable[Any]) -> str:
        distinct = list(dict.fromkeys(values))
        if all(isinstance(value, int | float) for value in distinct):
            distinct = [f"{value:.4g}" for value in sorted(distinct)]
            if len(distinct) > 4:
                return f"{distinct[0]} to {distinct[-1]}"
        return " or ".join(distinct)

    def backbone(recipe: Recipe) -> str:
        options = recipe.options["backbone"]
        traits = [trait for trait in ("pretrained", "frozen") if options.get(trait)]
        name = " ".join([*traits, str(options.get("model") or recipe.backbone)])
        name += " in bfloat16" * (recipe.options["train"].get("precision") == "bfloat16")
        views = f" (with {count(recipe.views, 'fixed augmented view')} of each training image)"
        return name + views * bool(recipe.views)

    train = {
        key: either(recipe.options["train"][key] for recipe in recipes)
        for key in ("optimizer", "epochs", "batch_size", "lr")
    }
    schedule = either(r.options["train"].get("schedule", "constant") for r in recipes)
    return (
        f"the backbone was {either(map(backbone, recipes))}, trained with {train['optimizer']} for "
        f"at most {train['epochs']} epochs, in batches of {train['batch_size']} and at a learning "
        f"rate of {train['lr']} ({schedule} schedule)"
    )


def _tuning(results: Results) -> Iterator[str]:
    tuned = [(task, m) for task in results.tasks for m in task.methods if m.is_tuned]
    places: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for task, method in tuned:
        places[_space(method)][task.name].append(method.name)
    for text, tasks in places.items():
        by_methods = defaultdict(list)
        for name, methods in tasks.items():
            by_methods[listed(methods)].append(name)
        for who, where in by_methods.items():
            on = f" on {listed(where)}" * (len(where) < len(results.tasks))
            yield f"For {who}{on}, {text}."
    if not tuned:
        return
    each = " in each fold" * any(task.is_folded for task, _ in tuned)
    fresh = dict.fromkeys(run.seed for _, m in tuned for run in m.runs if run.fresh)
    yield f"The setting with the best validation score was chosen{each}."
    if any(method.reseeded for _, method in tuned):
        seeds = f" ({', '.join(map(str, fresh))})" * bool(fresh)
        yield f"It was then trained again on fresh seeds{seeds}, and those runs are reported."
    if reused := dict.fromkeys(method.name for _, method in tuned if not method.reseeded):
        yield (
            f"For {listed(list(reused))} the runs that won are reported, without training again, "
            "which may flatter them."
        )


def _space(method: Method) -> str:
    if search := method.search:
        space = "; ".join(f"{key} {_range(written)}" for key, written in search.space.items())
        pruned = sum(run.state == "pruned" for run in method.runs)
        pruning = "pruning of unpromising trials" if search.prune else "no pruning"
        return (
            f"a search had a budget of {count(search.trials, 'trial')} on one seed, with "
            f"{pruning}{f' ({pruned} pruned)' * bool(pruned)}, over {space}"
        )
    axes = " × ".join(f"{key} ({', '.join(values)})" for key, values in method.levels.items())
    return f"a grid of {method.settings} settings covered {axes}"


def _range(written: Mapping[str, Sequence[Any]]) -> str:
    ((kind, values),) = written.items()
    if kind == "choice":
        return f"among {', '.join(map(describe_value, values))}"
    return f"from {values[0]:g} to {values[1]:g}" + " on a log scale" * kind.startswith("log")


def _statistics(analysis: Analysis) -> Iterator[str]:
    question = analysis.results.question
    comparisons = [c for own in analysis.tasks for c in own.comparisons]
    over = dict.fromkeys("folds" if o.task.is_folded else "seeds" for o in analysis.tasks)
    yield f"We report the mean and sample SD of the test scores over {' or '.join(over)}."
    if tests := {c.test for c in comparisons if c.difference.tested}:
        who = "every other" if question.pairs == "all" else question.baseline
        yield f"Each method was compared with {who} on {spelt_out(question.metric)}."
        yield from (text for test, text in _TESTS.items() if test in tests)
        if SEEDS_AND_GROUPS in tests and not METRICS[question.metric].smooth:
            yield (
                f"As the metric is not smooth, a cluster bootstrap with {RESAMPLES} draws took the "
                "jackknife's place, and the interval was widened by its estimate of the bias."
            )
        yield (
            f"A difference counts at a two-sided p below {LEVEL} after correcting for the "
            f"comparisons within its task {cite('holm')}; intervals are not adjusted."
        )
        if question.margin:
            yield (
                "Otherwise two methods are called equivalent if the 90% interval of their "
                f"difference lies within ±{question.margin:g} {cite('schuirmann')}."
            )
    if any(grid.cells for own in analysis.tasks for grid in own.grids):
        yield (
            "Grids were analysed by type III ANOVA with sum contrasts and seeds as replicates, "
            f"also with HC3 errors {cite('mackinnon')}, and their equally weighted marginal means "
            f"were compared by the honestly significant difference {cite('tukey')}; these results "
            "hold for the given test images only."
        )
    if analysis.ranking and analysis.ranking.friedman:
        yield (
            "Over tasks, with one mean a task, methods were compared by Friedman's test "
            f"{cite('demsar')}, and then in pairs by Wilcoxon's signed-rank test with Holm's "
            f"correction {cite('benavoli', 'holm')}."
        )
    if any(CONFORMAL in d.derived for own in analysis.tasks for d in own.digests.values()):
        yield (
            f"Conformal intervals of ranks {cite('lu')} were set on the validation split for "
            f"{100 * question.coverage:g}% coverage."
        )
