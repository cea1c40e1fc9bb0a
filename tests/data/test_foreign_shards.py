import gzip
import io
import json
import pickle
import tarfile
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from ordbench.data.importers import list_source
from ordbench.data.importing import import_dataset
from ordbench.data.loading.cache import cached_pixels
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from tests.support import FIXTURES


def png(level=0):
    content = io.BytesIO()
    Image.new("L", (4, 4), level).save(content, "PNG")
    return content.getvalue()


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def samples(number):
    pairs = (((f"{n}.png", png(n)), (f"{n}.cls", b"%d\n" % (n % 2))) for n in range(number))
    return dict(member for pair in pairs for member in pair)


def test_dotted_names_stay_separate_samples():
    listing = list_source(FIXTURES / "awkward/dotted_keys.tar")
    assert [item.image.rpartition("face")[2] for item in listing.items] == [
        ".1.103_o.jpg",
        ".2.104_o.jpg",
    ]
    assert not listing.problems


def test_our_own_shards_come_back_whole(dataset, tmp_path):
    again = import_dataset(list_source(dataset.folder), tmp_path / "again")

    def content(data):
        index, pixels = data.index(), map(bytes, cached_pixels(data))
        return sorted(zip(pixels, index.ranks, index.groups, index.splits[0], strict=True))

    assert content(again) == content(dataset)


def test_splits_follow_shard_names_and_equal_keys_stay_apart(tmp_path):
    write_tar(tmp_path / "in/train/x0.tar", samples(20))
    write_tar(tmp_path / "in/test/x0.tar.gz", samples(4))
    listing = list_source(tmp_path / "in")
    dataset = import_dataset(listing, tmp_path / "out", ImportOptions(allow_leakage=True))
    test = dataset.index().rows(0, "test")
    assert sorted(cached_pixels(dataset)[test, 0, 0, 0]) == [0, 1, 2, 3]
    assert dataset.manifest.index.images == 24


def test_shards_whose_names_may_be_splits_are_refused(tmp_path):
    write_tar(tmp_path / "crossval-000.tar", samples(6))
    write_tar(tmp_path / "holdout-000.tar", samples(2))
    with pytest.raises(InputError, match="--splits crossval=train --splits holdout=test"):
        list_source(tmp_path)
    listing = list_source(tmp_path, ImportOptions(splits=["crossval=train", "holdout=test"]))
    assert [item.split for item in listing.items] == ["train"] * 6 + ["test"] * 2


def test_json_fields_are_columns_and_two_images_need_a_choice(tmp_path):
    fields = json.dumps({"grade": 2, "patient": "007", "boxes": [1]}).encode()
    tar = write_tar(
        tmp_path / "x.tar", {"a.png": png(), "a.mask.png": png(), "a.json": fields, "b.png": png()}
    )
    with pytest.raises(InputError, match=r"could be png, mask\.png.*--image-col"):
        list_source(tar)
    listing = list_source(tar, ImportOptions(image_col=["png"]))
    assert [(item.image, item.label, item.group) for item in listing.items] == [
        ("x.tar/a.png", "2", "007")
    ]
    assert listing.problems == [f"{tar}: b: the sample has no label"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: 10 * 2048],
        lambda content: content[: 10 * 2048 + 100],
        lambda content: content[: 10 * 2048 + 520],
        lambda content: content[:20480] + bytes([content[20480] ^ 1]) + content[20481:],
        lambda content: gzip.compress(content)[:-30],
        lambda content: b"",
    ],
    ids=["between samples", "in a header", "in an image", "a flipped bit", "gzipped", "empty"],
)
def test_a_cut_or_altered_tar_is_named_and_not_taken_for_a_short_one(tmp_path, damage):
    tar = write_tar(tmp_path / "x.tar", samples(25))
    tar.write_bytes(damage(tar.read_bytes()))
    with pytest.raises(InputError, match=r"x\.tar is cut short or damaged"):
        list_source(tar)


def test_members_of_a_sample_need_not_be_neighbours(tmp_path):
    members = {f"./{n}.png": png(n) for n in range(3)}
    members |= {f"./{n}.cls": b"%d" % n for n in range(3)}
    members |= {f"./{n}.patient": f"é{n}".encode("cp1252") for n in range(3)}
    members |= {"./README": b"no sample", "./._0.cls": b"clutter"}
    listing = list_source(write_tar(tmp_path / "x.tar", members))
    assert listing.problems == []
    assert [(item.image, item.label, item.group) for item in listing.items] == [
        (f"x.tar/{n}.png", str(n), f"é{n}") for n in range(3)
    ]


def test_listing_holds_neither_the_images_nor_long_fields_in_memory(tmp_path):
    list_source(write_tar(tmp_path / "warm-up.tar", samples(1)))
    fields = json.dumps({"grade": 1, "mask": "x" * 200_000}).encode()
    sample = {"png": bytes(200_000), "json": fields}
    members = {f"{n}.{kind}": content for n in range(100) for kind, content in sample.items()}
    tar = write_tar(tmp_path / "x.tar", members)
    tracemalloc.start()
    try:
        assert len(list_source(tar).items) == 100
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < tar.stat().st_size / 10


def test_no_member_is_unpickled_or_extracted(tmp_path, monkeypatch):
    class MakesAFile:
        def __reduce__(self):
            return open, ("made", "w")

    monkeypatch.chdir(tmp_path)
    extra = {f"0.{kind}": pickle.dumps(MakesAFile()) for kind in ("pkl", "pyd", "pth", "npy")}
    tar = write_tar(tmp_path / "in/x.tar", samples(9) | extra | {"../up.cls": b"1"})
    dataset = import_dataset(list_source(tar), tmp_path / "out")
    assert np.sort(cached_pixels(dataset)[:, 0, 0, 0]).tolist() == list(range(9))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_cls_wins_over_a_score_and_tars_may_lie_in_a_subfolder(tmp_path):
    described = {f"{n}.json": json.dumps({"id": n, "name": "x", "score": n / 7}) for n in range(4)}
    members = samples(4) | {name: text.encode() for name, text in described.items()}
    write_tar(tmp_path / "data/shards/train-0.tar", members)
    (tmp_path / "README.md").touch()
    listing = list_source(tmp_path)
    assert [item.label for item in listing.items] == ["0", "1", "0", "1"]
    assert listing.warnings == ["The labels are from cls, not score. See --label-col."]
    assert list_source(tmp_path, ImportOptions(label_col=["score"])).items[0].label == "0.0"
