"""The methods section of a paper, which names only what this report did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ordbench.built_ins import SOURCES
from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.comparison import (
    CORRECTED_T,
    GROUPS,
    PAIRED_T,
    SEEDS_AND_GROUPS,
    UNPAIRED,
)
from ordbench.reports.content import training_text
from ordbench.reports.content.references import cite
from ordbench.reports.results import Method, Recipe, Results, by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.wording import listed, searched_range, spelt_out
from ordbench.scoring.decoders import OWN
from ordbench.scoring.scorers import RESAMPLES

_TESTS = {
    SEEDS_AND_GROUPS: (
        "On one split, runs were paired by seed, and the variance of the mean difference was that "
        "over seeds plus a jackknife variance over the groups of test images "
        f"{cite('obuchowski1995')}, with the critical value for unequal variances "
        f"{cite('cochran1957')}. This seeds-and-groups test covers the randomness of training and "
        "the sampling of the test set, but not the choice of settings or of the training split."
    ),
    UNPAIRED: (
        "Where two methods had different seeds, runs were not paired. The variance of the "
        "difference was the sum of each method's variance over seeds and a jackknife variance over "
        f"the groups of test images {cite('obuchowski1995')}, with the critical value for unequal "
        f"variances {cite('cochran1957')}."
    ),
    GROUPS: (
        "Where a method had one run, the difference of the mean scores was tested by a t-test with "
        "a jackknife variance over the groups of test images. It covers the sampling of the test "
        "set but not the randomness of training, and so is about these fitted models, not about "
        "the methods."
    ),
    CORRECTED_T: (
        "On several folds, the seeds of each fold were averaged, and differences were paired by "
        "fold and tested with the corrected t-test, which allows for overlapping training sets "
        f"{cite('nadeau2003')}."
    ),
    PAIRED_T: (
        "As only scores were available, runs were paired by seed and compared with the paired "
        "t-test. It covers the randomness of training, and so holds for this test set only."
    ),
}


_RULES = {
    "kappa": (
        "The kappa rule rescales each image's expected rank, or a head's score, to the mean and "
        f"variance of the true ranks of the validation images, and rounds it {cite('nedelko2018')}."
    ),
    "window": "The window rule predicts the rank that is likeliest together with its neighbours.",
    **{
        f"balanced {rule}": (
            f"The balanced {rule} is the {rule} of the probabilities after dividing them by the "
            "ranks' frequencies in training."
        )
        for rule in ("mode", "median")
    },
}


def paragraphs(analysis: Analysis) -> list[str]:
    """Write a paragraph on training, or on decoding alone for `compare`, and one on statistics."""
    results = analysis.results
    first = (
        [*_training(results), *_tuning(results)] if results.selected_by else [*_decoding(results)]
    )
    return [" ".join(part) for part in (first, list(_statistics(analysis))) if part]


def _decoding(results: Results) -> Iterator[str]:
    """Name the rule by which `compare` has turned outputs into ranks, if it has."""
    methods = (method for task in results.tasks for method in task.methods)
    used = dict.fromkeys((run.decoder.rule, m.name) for m in methods for run in m.runs)
    for rule, names in by_key(pair for pair in used if pair[0] != OWN).items():
        yield f"The outputs of {listed(names)} were turned into ranks by the {rule} rule."
        if rule in _RULES:
            yield _RULES[rule].replace("in training", "on validation")


def _training(results: Results) -> Iterator[str]:
    runs = (run for task in results.tasks for method in task.methods for run in method.runs)
    recipes = [run.recipe for run in runs if run.recipe]
    methods = {method.name for task in results.tasks for method in task.methods}
    seeds = results.tasks[0].trained_seeds or results.tasks[0].seeds
    opening = (
        f"We trained {count(len(methods), 'method')} on {count(len(results.tasks), 'task')} with "
        f"{count(len(seeds), 'seed')} ({', '.join(map(str, seeds))})"
    )
    components = _components(recipes)
    if heads := components.pop("head", []):
        opening += f", using the {'heads' if len(heads) > 1 else 'head'} {listed(heads)}"
    if losses := components.pop("loss", []):
        opening += f", with the {'losses' if len(losses) > 1 else 'loss'} {listed(losses)}"
    yield f"{opening}."
    if results.published:
        yield (
            f"Where our files were the published ones, the runs of {listed(results.published, 3)} "
            "were not repeated, but taken from ordbench's published results. Those hold scores and "
            "predicted ranks, but no probabilities or learning curves."
        )
    if shaping := components.pop("feature method", []):
        yield f"The features were shaped by {listed(shaping)}."
    if others := [f"{kind} {name}" for kind, names in components.items() for name in names]:
        yield f"They also used {listed(others)}."
    for tasks, text in _grouped({task.name: training_text.of_task(task) for task in results.tasks}):
        yield f"On {tasks}, {text[0].lower()}{text[1:]}."
    selected_by = spelt_out(str(results.selected_by), results.question)
    yield (
        f"Each run kept the epoch with the best {selected_by} on the "
        "validation split. The test split had no part in any choice."
    )
    if results.tasks[0].on_cohort:
        yield "The final runs were then scored on another cohort, with nothing fitted again."
    rule = results.tasks[0].shared_rule
    if results.question.decoder:
        yield (
            f"After those choices, which another decoder had made, the saved outputs were decoded "
            f"again by the {rule} rule."
        )
    if rule in _RULES:
        yield _RULES[rule]


def _components(recipes: Sequence[Recipe]) -> dict[str, list[str]]:
    """List by kind all heads and losses, and whatever else has a source, with their citations."""
    found = []
    for recipe in recipes:
        named = {"head": recipe.head, "backbone": recipe.backbone, "loss": recipe.loss}
        named["feature_method"] = recipe.feature_method
        used = [(kind, kind, name) for kind, name in named.items()]
        for owner in ("head", "feature_method"):
            options = recipe.options.get(owner, {}).items()
            used += [(owner, key, value) for key, value in options if key not in named]
        for owner, kind, name in used:
            # A plug-in may have the name of a built-in, and has its own options.
            if owner not in recipe.sources and (source := SOURCES.get((kind, str(name)))):
                found.append((kind.replace("_", " "), f"{name} {cite(source)}"))
            elif name and kind == owner != "backbone":
                found.append((kind.replace("_", " "), name))
    return by_key(dict.fromkeys(found))


def _tuning(results: Results) -> Iterator[str]:
    tuned = [(task, m) for task in results.tasks for m in task.methods if m.is_tuned]
    texts = {task.name: [*_searches(task.methods), *_grids(task.methods)] for task in results.tasks}
    for text, tasks in by_key((text, task) for task in texts for text in texts[task]).items():
        everywhere = len(tasks) == len(results.tasks)
        yield f"For {text}." if everywhere else f"On {listed(tasks)}, for {text}."
    if not tuned:
        return
    each = " in each fold" if any(task.is_folded for task, _ in tuned) else ""
    fresh = dict.fromkeys(run.seed for _, m in tuned for run in m.runs if run.fresh)
    yield f"The setting with the best validation score was chosen{each}."
    if any(method.reseeded for _, method in tuned):
        seeds = f" ({', '.join(map(str, fresh))})" if fresh else ""
        yield f"It was then trained again on fresh seeds{seeds}, and those runs are reported."
    if reused := dict.fromkeys(method.name for _, method in tuned if not method.reseeded):
        yield (
            f"For {listed(list(reused))} the runs that won are reported, without training again, "
            "so their scores may be too optimistic."
        )


def _searches(methods: Sequence[Method]) -> Iterator[str]:
    """Describe what the searches of one budget have in common, and then the rest of each."""
    by_budget: dict[tuple[int, bool], dict[str, list[str]]] = defaultdict(dict)
    for method in methods:
        if search := method.search:
            ranges = [f"{key} {searched_range(written)}" for key, written in search.space.items()]
            by_budget[search.trials, search.prune][method.name] = ranges
    for (trials, prune), spaces in by_budget.items():
        first = next(iter(spaces.values()))
        common = [text for text in first if all(text in space for space in spaces.values())]
        runs = (run for method in methods if method.name in spaces for run in method.runs)
        pruned = sum(run.state == "pruned" for run in runs)
        pruning = f"pruning of unpromising trials ({pruned} in all)" if prune else "no pruning"
        who = f"each of {listed(list(spaces))}" if len(spaces) > 1 else next(iter(spaces))
        budget = f"a budget of {count(trials, 'trial')} on one seed, with {pruning}"
        yield f"{who}, a search had {budget}" + (f", over {listed(common)}" if common else "")
        own_ranges = {
            name: listed([text for text in space if text not in common])
            for name, space in spaces.items()
        }
        for who, text in _grouped(own_ranges):
            yield f"{who}, it {'also ' if common else ''}covered {text}"


def _grids(methods: Sequence[Method]) -> Iterator[str]:
    grids = {
        method.name: f"a grid of {method.settings} settings covered "
        + " × ".join(f"{key} ({', '.join(values)})" for key, values in method.levels.items())
        for method in methods
        if method.is_tuned and not method.search
    }
    return (f"{who}, {text}" for who, text in _grouped(grids))


def _grouped(texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Pair each text that is not empty with the list of the names that have it."""
    names = by_key((text, name) for name, text in texts.items() if text)
    return ((listed(names[text]), text) for text in names)


def _statistics(analysis: Analysis) -> Iterator[str]:
    question = analysis.results.question
    over = dict.fromkeys("folds" if task.is_folded else "seeds" for task in analysis.results.tasks)
    if any(len(method.headline) > 1 for task in analysis.tasks for method in task.methods):
        yield f"We report the mean and sample SD of the test scores over {' or '.join(over)}."
    else:
        yield "We report the test scores of one run per method."
    if tests := analysis.tests_used:
        who = "every other" if question.pairs == "all" else question.baseline
        yield f"Each method was compared with {who} on {spelt_out(question.metric, question)}."
        yield from (text for test, text in _TESTS.items() if test in tests)
        resamples = tests & {SEEDS_AND_GROUPS, UNPAIRED, GROUPS}
        if resamples and not question.scorers[question.metric].smooth:
            yield (
                f"As the metric may not be smooth, a cluster bootstrap with {RESAMPLES} draws took "
                "the jackknife's place, and its estimate of the bias widened the interval."
            )
        yield (
            f"A difference counts at a two-sided p below {LEVEL} after correcting for the "
            f"comparisons within its task {cite('holm1979')}; intervals are not adjusted."
        )
        if question.focus:
            yield (
                f"{question.focus} was also compared with each rival, and with the best of them on "
                "validation."
            )
        if any(c.is_confounded for task in analysis.tasks for c in task.every_comparison):
            rule = analysis.tasks[0].best_rule(question.metric)
            yield (
                "As the methods' decoders differ, each test was repeated with the saved outputs "
                f"decoded by the {rule} rule."
            )
            if rule in _RULES:
                yield _RULES[rule]
        if question.margin:
            yield (
                "Two methods that do not differ significantly are called equivalent if the 90% "
                f"interval of their difference lies within ±{question.margin:g} "
                f"{cite('schuirmann1987')}."
            )
