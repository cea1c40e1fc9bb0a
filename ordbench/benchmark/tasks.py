"""The benchmark's tasks. Each reads its owners' own files."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ordbench.benchmark.task import Label, Listed, Named, Task
from ordbench.data.importers import medmnist, named
from ordbench.data.importers.sources.download import Download, medmnist_download
from ordbench.data.listing import SPLIT_NAMES, Item, Protocol
from ordbench.data.options import DEFAULT_OPTIONS
from ordbench.errors import InputError

_FIVE_FOLDS = Protocol(folds=5)
_GRADES = tuple("01234")
_MENDELEY = "https://data.mendeley.com/public-files/datasets/{}/files/{}/file_downloaded"

RETINA = Task(
    name="retina",
    ranks=_GRADES,
    layout=Listed("retinamnist.npz", lambda path: medmnist.read(path, DEFAULT_OPTIONS).items),
    example="retinamnist.npz",
    download=medmnist_download("retinamnist"),
    by_hand="retinamnist.npz from https://zenodo.org/records/10519652",
    protocol=_FIVE_FOLDS,  # The official test split has only 400 images.
    keeps_size=True,
    credit="MedMNIST v2 (Yang et al. 2023), after DeepDRiD",
    licence="CC BY 4.0",
)


def _read_aptos(table: Path) -> Sequence[Item]:
    listing = named.read_aptos(table.parent, DEFAULT_OPTIONS)
    if listing.problems:
        raise InputError(f"{listing.problems[0]}. Unpack the whole download.")
    return [replace(item, image=Path(item.image).stem) for item in listing.items]


APTOS = Task(
    name="aptos",
    ranks=_GRADES,
    layout=Listed("train.csv", _read_aptos),
    example="train.csv beside train_images/",
    by_hand="the data of https://www.kaggle.com/c/aptos2019-blindness-detection, with an account",
    credit="APTOS 2019 Blindness Detection",
    licence="the competition's rules",
)

KNEE = Task(
    name="knee",
    ranks=_GRADES,
    # The download also has the same knees at 299 px, and a test set that a detector has cropped.
    layout=Named(
        r"(?<!kneeKL299/)(?P<split>train|val|test)/(?P<rank>[0-4])/(?P<id>(?P<patient>\d+)[LR])\.png",
        lambda name: Label(name["rank"], name["patient"], SPLIT_NAMES[name["split"]]),
    ),
    example="kneeKL224/train/0/9001695L.png",
    download=Download(
        _MENDELEY.format("56rmx5bjcr", "205a9a5d-5de5-4f06-8f63-e430ed23ca44"),
        "KneeXrayData.zip",
        "sha256:3b4b93b3a3e2e2f059684f5d2b8bbd05aa7776d0199365fc6db51b93dc667505",
        megabytes=7172,
    ),
    by_hand="the zip file of https://doi.org/10.17632/56rmx5bjcr.1",
    credit="Chen 2018, graded by the Osteoarthritis Initiative",
    licence="CC BY 4.0",
)

_STAGES = {
    "PMY": "promyelocyte",
    "MY": "myelocyte",
    "MMY": "metamyelocyte",
    "BNE": "band",
    "SNE": "segmented",
}
BLOOD = Task(
    name="blood",
    ranks=tuple(_STAGES.values()),
    layout=Named(
        rf"(?:ig|neutrophil)/(?P<id>(?P<stage>{'|'.join(_STAGES)})_\d+)\.jpg",
        lambda name: Label(_STAGES[name["stage"]]),
    ),
    example="neutrophil/BNE_100878.jpg",
    download=Download(
        _MENDELEY.format("snkd93bnjr", "2fc38728-2ae7-4a62-a857-032af82334c3"),
        "PBC_dataset_normal_DIB.zip",
        "sha256:6c50b82d1ab499b0b5a6beda0d0f75e6013df4a7233f116da354351ac10ca4f8",
        megabytes=281,
    ),
    by_hand="the zip file of https://doi.org/10.17632/snkd93bnjr.1",
    credit="Acevedo et al. 2020",
    licence="CC BY 4.0",
)

_CELL_KINDS = {
    **dict.fromkeys(["normal_superficiel", "normal_intermediate", "normal_columnar"], "normal"),
    "light_dysplastic": "light",
    "moderate_dysplastic": "moderate",
    "severe_dysplastic": "severe",
    "carcinoma_in_situ": "carcinoma",
}
HERLEV = Task(
    name="herlev",
    ranks=tuple(dict.fromkeys(_CELL_KINDS.values())),
    # A name's first number is taken for the field of view. The masks' names end in -d.
    layout=Named(
        rf"(?P<id>(?P<kind>{'|'.join(_CELL_KINDS)})/(?P<field>\d+)-\d+-\d+)\.(?i:bmp)",
        lambda name: Label(_CELL_KINDS[name["kind"]], name["field"]),
    ),
    example="light_dysplastic/148494967-148494986-001.BMP",
    download=Download(
        "http://mde-lab.aegean.gr/images/stories/docs/smear2005.zip",
        "smear2005.zip",
        checksum=None,
        megabytes=85,
    ),
    by_hand="smear2005.zip from https://mde-lab.aegean.gr/index.php/downloads/",
    protocol=_FIVE_FOLDS,
    credit="Jantzen et al. 2005",
    licence="none is stated",
)

_AGE_CUTS = (3, 11, 16, 24, 40)
_AGE_GROUPS = ("0-2", "3-10", "11-15", "16-23", "24-39", "40+")
FGNET = Task(
    name="fgnet",
    ranks=_AGE_GROUPS,
    layout=Named(
        r"(?P<id>(?P<person>\d{3})A(?P<age>\d\d)[a-z]?)\.(?i:jpg)",
        lambda name: Label(_AGE_GROUPS[bisect.bisect(_AGE_CUTS, int(name["age"]))], name["person"]),
    ),
    example="images/001A02.JPG",
    download=Download(  # The owners no longer offer it, and this is the customary mirror.
        "https://yanweifu.github.io/FG_NET_data/FGNET.zip",
        "FGNET.zip",
        "md5:1206978cac3626321b84c22b24cc8d19",
        megabytes=46,
    ),
    by_hand="FGNET.zip from https://yanweifu.github.io/FG_NET_data/",
    protocol=_FIVE_FOLDS,
    credit="Lanitis, Taylor and Cootes 2002",
    licence="none is stated; the host mentions research use",
)

_AGES = tuple(map(str, range(21, 61)))
UTKFACE = Task(
    name="utkface",
    ranks=_AGES,
    # A few names lack a field or are misspelt, so only the first number is read.
    layout=Named(
        rf"(?P<id>(?P<age>{'|'.join(_AGES)})_[^/]*chip\.jpg)", lambda name: Label(name["age"])
    ),
    example="UTKFace/21_0_0_20170116215444801.jpg.chip.jpg",
    by_hand="UTKFace.tar.gz, the aligned and cropped faces of https://susanqq.github.io/UTKFace/",
    credit="Zhang, Song and Qi 2017",
    licence="non-commercial research only",
)

_PANS = tuple(map(str, range(-90, 91, 15)))
POINTING = Task(
    name="pointing",
    ranks=_PANS,
    # The folder Front repeats 30 of the images.
    layout=Named(
        r"Person(?:ne)?\d\d/person(?:ne)?(?P<id>(?P<person>\d\d)\d{3}[+-]\d+(?P<pan>[+-]\d+))\.jpg",
        lambda name: Label(str(int(name["pan"])), name["person"]),
    ),
    example="Person08/person08123-30+45.jpg",
    download=Download(
        "http://crowley-coutaz.fr/HeadPoseDataSet/HeadPoseImageDatabase.tar.gz",
        "HeadPoseImageDatabase.tar.gz",
        "sha256:5629cb428f38c65ba0220f480ea53ba859f56fbfc5a34e7396a981f0485ed209",
        megabytes=29,
    ),
    by_hand="the Head Pose Image Database from http://crowley-coutaz.fr",
    protocol=_FIVE_FOLDS,
    credit="Gourier, Hall and Crowley 2004",
    licence="any use, with the citation",
)

_DEFECTS = ("0", "1/3", "2/3", "1")
_CELLS_PER_MODULE = [*[60] * 26, 54, *[60] * 8, 50, 72, *[60] * 3, 48, *[60] * 3]
"""The owners name no modules. A model inferred these from the files' order."""
_MODULE_OF_CELL = [f"m{m:02d}" for m, cells in enumerate(_CELLS_PER_MODULE) for _ in range(cells)]


def _read_elpv(table: Path) -> Sequence[Item]:
    items = []
    for number, line in enumerate(table.read_text("utf-8-sig", "replace").splitlines(), 1):
        row = re.match(r"(images/(cell(\d{4}))\.png)\s+(0\.\d+|1\.0+)\s", line)
        if row and 0 < int(row[3]) <= len(_MODULE_OF_CELL):
            rank = _DEFECTS[round(3 * float(row[4]))]
            items.append(
                Item(row[2], table.parent / row[1], rank, _MODULE_OF_CELL[int(row[3]) - 1])
            )
        elif line.strip():
            raise InputError(
                f"{table}, line {number}: expected a row such as 'images/cell0001.png 1.0 mono'. "
                "Give the owners' file as it is."
            )
    return items


ELPV = Task(
    name="elpv",
    ranks=_DEFECTS,
    layout=Listed("labels.csv", _read_elpv),
    example="labels.csv beside images/",
    download=Download(  # GitHub's archives have no lasting checksum, but the commit is fixed.
        "https://github.com/zae-bayern/elpv-dataset/archive/"
        "411fd729dad19511883306aa85e52f1962cba581.zip",
        "elpv-dataset.zip",
        checksum=None,
        megabytes=90,
    ),
    by_hand="a clone of https://github.com/zae-bayern/elpv-dataset",
    protocol=_FIVE_FOLDS,
    credit="Buerhop-Lutz et al. 2018, and Deitsch et al. 2019 and 2021",
    licence="CC BY-NC-SA 4.0",
)

HISTORICAL = Task(
    name="historical",
    ranks=tuple(f"{decade}s" for decade in range(1930, 1980, 10)),
    layout=Named(
        r"decade_database/(?P<id>(?P<decade>19[3-7]0s)/[^/]+)\.(?i:jpe?g|png)",
        lambda name: Label(name["decade"]),
    ),
    example="decade_database/1930s/NAME.jpg",
    download=Download(
        "http://graphics.cs.cmu.edu/projects/historicalColor/"
        "HistoricalColor-ECCV2012-DecadeDatabase.tar",
        "HistoricalColor-ECCV2012-DecadeDatabase.tar",
        "md5:afb4c47b7da105c4afd1f27e06bea171",
    ),
    by_hand="the decade database of http://graphics.cs.cmu.edu/projects/historicalColor/",
    protocol=named.HISTORICAL_PROTOCOL,
    credit="Palermo, Hays and Efros 2012",
    licence="none is stated",
)

_ALL = (RETINA, APTOS, KNEE, BLOOD, HERLEV, FGNET, UTKFACE, POINTING, ELPV, HISTORICAL)
TASKS = {task.name: task for task in _ALL}
