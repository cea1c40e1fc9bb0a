import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.bench.planning import plan_sweep, planner
from ordbench.bench.planning.planner import fresh_seeds
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.errors import InputError
from tests.support import write_sweep

SWEEP = """\
name: links
seeds: [0, 1]
select: {metric: qwk}
train: {epochs: 2, lr: 1e-3}
tasks:
  grey:
    data: {path: grey, augment: flips}
    backbone: {name: small_cnn}
methods:
  softmax: {head: {name: softmax}}
  clm:
    head: {name: clm, link: logit}
report: {baseline: softmax}
"""


@pytest.fixture
def plan(tmp_path, dataset):
    shutil.copytree(dataset.folder, tmp_path / "grey")

    def planned(old="", new="", encoding="utf-8"):
        assert old in SWEEP
        (tmp_path / "sweep.yaml").write_bytes(SWEEP.replace(old, new).encode(encoding))
        return plan_sweep(tmp_path / "sweep.yaml")

    return planned


def ids(plan):
    return set(plan.by_id())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name: links", "name: other"),
        ("[0, 1]", "[1, 0]"),
        ("1e-3", "0.001"),
        (", lr: 1e-3", ""),
        (", link: logit", ""),
        ("flips", "{vflip: yes, hflip: true, zoom: [1, 1]}"),
        ("  clm:", "  no:"),
        ("path: grey", "path: ./grey/../grey"),
        ("\n", "\r\n"),
        ("{head: {name: softmax}}", "{head:{name: softmax}}"),
        ("name: links", "%YAML 1.1\n---\nname: links"),
        ("{epochs: 2, lr: 1e-3}", "{<<: {epochs: 2, lr: 5}, lr: 1e-3}"),
    ],
)
def test_ids_ignore_names_order_spelling_and_defaults(plan, old, new):
    assert ids(plan(old, new, "utf-8-sig")) == ids(plan())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e-3", "2e-3"),
        ("qwk", "mae"),
        ("flips", "hflip"),
        ("cnn}", "cnn, frozen: true}"),
        ("flips", "flips, share: 0.5"),
        ("flips", "flips, read: stream"),
    ],
)
def test_ids_follow_what_changes_the_numbers(plan, old, new):
    assert not ids(plan(old, new)) & ids(plan())


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[1e-3, 010, -2, 5., true, ~]", [0.001, 10, -2, 5.0, True, None]),
        ("[no, 1:30, 2024-01-05, 2024_01, 0x1f]", ["no", "1:30", "2024-01-05", "2024_01", "0x1f"]),
        ("{1e-3: '5', null: 'a:['}", {"1e-3": "5", "null": "a:["}),
        ("{log:[1, 2], patience:}", {"log": [1, 2], "patience": None}),
    ],
)
def test_a_value_is_read_as_it_was_meant(tmp_path, written, value):
    content = Document.parse(tmp_path, f"key: {written}".encode()).content
    assert repr(content["key"]) == repr(value)


def test_a_new_option_keeps_ids_and_a_new_revision_does_not():
    class Later(TrainSettings):
        accumulation: int = 1

    def identify(settings, revision):
        fields = {
            "dataset": "d",
            "fold": 0,
            "seed": 0,
            "metric": "qwk",
            "head": "h",
            "backbone": "b",
        }
        return Trial.identify({"train": settings}, revisions={"head": revision}, **fields).id

    assert identify(TrainSettings(), 1) == identify(Later(), 1) != identify(Later(), 2)


def test_a_method_overrides_a_task_which_overrides_the_top_level(plan):
    tail = SWEEP[SWEEP.index("methods:") :]
    layers = "    train: {epochs: 3, batch_size: 8}\n"
    layers += "methods: {m: {head: {name: clm}, train: {epochs: 4}}}"
    train = next(plan(tail, layers).placed()).trial.options["train"]
    assert train["lr"] == 1e-3
    assert train["batch_size"] == 8
    assert train["epochs"] == 4


def test_grids_multiply_and_a_fixed_value_overrides_an_outer_grid(plan):
    softmax, clm = plan(
        SWEEP[SWEEP.index("methods:") :],
        "grid: {train.lr: [1e-3, 3e-3]}\nmethods:\n"
        "  softmax: {head: {name: softmax}, train: {lr: 0.1}}\n"
        "  clm: {head: {name: clm}, grid: {head.link: [logit, probit, cloglog]}}\n",
    ).entries
    assert [(c.varied, c.fresh) for c in softmax.candidates] == [({}, ())]
    assert len(clm.candidates) == 6
    assert clm.candidates[-1].varied == {"train.lr": 3e-3, "head.link": "cloglog"}
    assert [trial.seed for trial in clm.candidates[0].fresh] == [1000, 1001]


def numbers(count):
    return list(range(1, count + 1))


@pytest.mark.parametrize(
    ("changes", "trials"),
    [
        ({"seeds": numbers(1000), "grid": {"train.epochs": numbers(10_000)}}, 3 * 2 * 10**7),
        ({"seeds": numbers(50), "grid": {"train.epochs": numbers(1000)}}, 3 * 2 * 50_000),
        ({"seeds": numbers(100), "folds": [0, 1], "grid": {"train.lr": numbers(700)}}, 280_000),
        ({"search": {"trials": 10_000}, "methods": dict.fromkeys("abcdefghi")}, 3 * 9 * 10_002),
        ({"seeds": numbers(100), "methods": {"m": {"grid": {"train.lr": numbers(900)}}}}, 270_000),
    ],
)
def test_too_many_trials_are_refused_before_any_is_checked(
    tmp_path, folded, monkeypatch, changes, trials
):
    monkeypatch.setattr(planner, "Checker", None)
    with pytest.raises(
        InputError, match=rf"sweep\.yaml: it makes {trials:,} trials, and the limit"
    ):
        plan_sweep(write_sweep(tmp_path, folded.folder, **changes))


def test_a_sweep_at_the_limit_on_trials_is_planned(tmp_path, folded, monkeypatch):
    data = {"data": {"path": str(folded.folder)}}
    tasks = {"all": data, "one": data | {"folds": [1], "grid": {"train.lr": [0.1, 0.2]}}}
    sweep = write_sweep(tmp_path, None, tasks=tasks, select={"reseed": False})
    monkeypatch.setattr(planner, "MOST_TRIALS", 20)
    assert len(list(plan_sweep(sweep).placed())) == 20
    monkeypatch.setattr(planner, "MOST_TRIALS", 19)
    with pytest.raises(InputError, match="it makes 20 trials, and the limit is 19"):
        plan_sweep(sweep)


def test_another_head_does_not_inherit_options(plan):
    softmax, clm = plan("tasks:", "head: {name: clm, loss: qwk}\ntasks:").entries
    losses = [e.candidates[0].trials[0].options["head"]["loss"] for e in (softmax, clm)]
    assert losses == ["nll", "qwk"]


@given(st.lists(st.integers(0, 4).map(lambda n: n * 1000), unique=True))
def test_fresh_seeds_are_new_and_distinct(seeds):
    assert len({*seeds, *fresh_seeds(seeds)}) == 2 * len(seeds)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: clm", "name: clmm", "line 12: methods.clm.head.name: unknown head.*mean 'clm'"),
        ("link: logit", "link: logti", "line 12: methods.clm.head.link: .*mean 'logit'"),
        ("qwk", "kappa", "line 3: select.metric: unknown metric 'kappa'"),
        ("epochs", "epoch", "line 4: train.epoch: .*unknown key.*mean 'epochs'"),
        ("epochs: 2", "epochs: true", "train.epochs: .*expected a number"),
        ("1e-3", "-1", "train.lr: .*should be greater than 0"),
        ("1e-3", "nan", "train.lr: .*should be a finite number"),
        ("methods", "method", "line 9: method: unknown key.*mean 'methods'"),
        ("    backbone", "    backbones", "line 8: tasks.grey.backbones: .*mean 'backbone'"),
        ("path: grey", "path: gone", "line 7: tasks.grey.data.path: .*gone does not exist"),
        ("path: grey, ", "", "tasks.grey.data.path: is missing"),
        ("flips", "flipss", "data.augment: unknown preset.*mean 'flips'"),
        ("flips", "{rotat: [0, 1]}", "data.augment.rotat: .*mean 'rotate'"),
        ("flips", "{rotate: [9, 1]}", r"data.augment.rotate: a range is \[low, high\]"),
        ("{head: {name: softmax}}", "{head: softmax}", "methods.softmax.head: .*mapping"),
        ("{head: {name: softmax}}", "", "methods.softmax.head.name: is missing"),
        ("baseline: softmax", "baseline: sofmax", "report.baseline: .*mean 'softmax'"),
        ("[0, 1]", "[0, 0]", "repeated seed"),
        ("[0, 1]", "[" * 21 + "]" * 21, "nests more than 20 deep"),
        pytest.param("tasks:", "#" * 250_000 + "\ntasks:", "more than 250,000 bytes", id="large"),
        ("[0, 1]", "!!python/object/apply:os.getpid []", "line 2: tags are not allowed"),
        ("tasks:", "folds: [1]\ntasks:", "line 5: folds: there is no fold 1: .* has only fold 0"),
        ("tasks:", "folds: [0, 0]\ntasks:", "repeated fold"),
        ("flips", "flips, share: 25", "data.share: should be less than or equal to 1"),
        ("flips", "flips, read: steam", "data.read: .*mean 'stream'"),
        ("path: grey", "path: 'pipe:cat grey'", "pipe:cat grey does not exist"),
        ("path: grey", "path: 'ssh://a/b'", "unknown kind of URL 'ssh'"),
        ("path: grey", "path: 's3://key:secret@a/b'", "cannot hold credentials(?!.*secret)"),
        ("[0, 1]", "5", "seeds: expected a list"),
        ("name: links", "name:", "a name needs some text"),
        ("name: links", "name: ../x", "cannot name a folder"),
        ("  clm:", "  softmax:", "line 11: the key 'softmax' is repeated"),
        ("[0, 1]", "[0, 1", "line 3: not valid YAML"),
        ("seeds: ", "seeds:\N{NO-BREAK SPACE}", "not valid YAML.* Line 2 has a no-break space"),
        ("name: links", "%YAML 1.3\n---\nname: links", "names an unknown version"),
        ("[0, 1]", "&a [*a]", "holds itself"),
        ("tasks:", "grid: {lr: [1]}\ntasks:", "line 5: grid.lr: .*such as train.lr"),
        ("tasks:", "grid: {train.lr: 1}\ntasks:", "expected a list"),
        ("tasks:", "grid: {train.lrr: [1]}\ntasks:", "line 5: grid.train.lrr: .*mean 'lr'"),
        ("tasks:", "grid: {head.link: [logit]}\ntasks:", "for the method 'softmax', unknown key"),
        ("flips", "{crop: 9}", "line 7: tasks.grey.data.augment.crop: 9 exceeds the images' 8 × 8"),
        (
            "cnn}",
            "cnn, weights: gone.pth}",
            "line 8: .*backbone.weights: .*gone.pth does not exist",
        ),
        ("lr: 1e-3", "warmup_epochs: 2", "train.warmup_epochs: .*below epochs"),
        ("lr: 1e-3", "momentum: 0.5", "train.momentum: .*only with optimizer: sgd"),
        ("lr: 1e-3", "lr_decay: 0.5", "train.lr_decay: .*only with schedule: exponential"),
        ("lr: 1e-3", "patience: true", "train.patience: .*expected a number"),
        ("link: logit", "loss: qwk, soft_labels: beta", "line 12: methods.clm.head.soft_labels: "),
        ("softmax}}", "softmax, decoder: interval}}", "line 10: .*decoder: 'interval' needs"),
        ("logit}", "logit, loss: qwk}\n    train: {batch_size: 1}", "line 13: .*fewer than 2"),
        (SWEEP, "", "expected a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_place(plan, old, new, message):
    with pytest.raises(InputError, match=rf"sweep\.yaml.*{message}"):
        plan(old, new)


def test_selecting_by_probabilities_needs_a_head_that_has_them(plan):
    swapped = SWEEP.replace("qwk", "nll").replace("clm, link: logit", "regression")
    with pytest.raises(InputError, match=r"line 12: .*'regression' gives no rank probabilities"):
        plan(SWEEP, swapped)


def test_ids_follow_a_weights_files_content_and_not_its_name(plan, tmp_path):
    for name, content in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / name).write_text(content)
    a, b, c = (ids(plan("cnn}", f"cnn, weights: {name}}}")) for name in "abc")
    assert a == b
    assert not a & (c | ids(plan()))


def test_a_task_has_all_folds_unless_it_names_some(tmp_path, folded):
    data = {"data": {"path": str(folded.folder)}}
    tasks = {"all": data, "some": data | {"folds": [2, 0]}}
    planned = plan_sweep(write_sweep(tmp_path, None, tasks=tasks, seeds=[7]))
    titles = [placed.title for placed in planned.placed() if placed.method == "clm"]
    assert titles == [
        f"{task} / clm / fold {fold} / seed 7"
        for task, folds in (("all", (0, 1, 2)), ("some", (0, 2)))
        for fold in folds
    ]
    assert len(planned.by_id()) == 6
