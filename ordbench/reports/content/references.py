"""The works that a methods paragraph may cite."""

import re
import unicodedata
from typing import NamedTuple

_ENTRIES = {
    "obuchowski": "Obuchowski, N. A. and Rockette, H. E. (1995). Hypothesis testing of diagnostic "
    "accuracy for multiple readers and multiple tests: an ANOVA approach with dependent "
    "observations. Communications in Statistics: Simulation and Computation 24(2), 285–308.",
    "cochran": "Cochran, W. G. and Cox, G. M. (1957). Experimental Designs, 2nd edition. Wiley.",
    "nadeau": "Nadeau, C. and Bengio, Y. (2003). Inference for the generalization error. Machine "
    "Learning 52(3), 239–281.",
    "holm": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6(2), 65–70.",
    "schuirmann": "Schuirmann, D. J. (1987). A comparison of the two one-sided tests procedure "
    "and the power approach for assessing the equivalence of average bioavailability. Journal of "
    "Pharmacokinetics and Biopharmaceutics 15(6), 657–680.",
    "tukey": "Tukey, J. W. (1949). Comparing individual means in the analysis of variance. "
    "Biometrics 5(2), 99–114.",
    "mackinnon": "MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent "
    "covariance matrix estimators with improved finite sample properties. Journal of Econometrics "
    "29(3), 305–325.",
    "demsar": "Demšar, J. (2006). Statistical comparisons of classifiers over multiple data sets. "
    "Journal of Machine Learning Research 7, 1–30.",
    "benavoli": "Benavoli, A., Corani, G. and Mangili, F. (2016). Should we really use post-hoc "
    "tests based on mean-ranks? Journal of Machine Learning Research 17(5), 1–10.",
    "lu": "Lu, C., Angelopoulos, A. N. and Pomerantz, S. (2022). Improving trustworthiness of AI "
    "disease severity rating in medical imaging with ordinal conformal prediction sets. MICCAI, "
    "545–554.",
    "guo": "Guo, C., Pleiss, G., Sun, Y. and Weinberger, K. Q. (2017). On calibration of modern "
    "neural networks. ICML, 1321–1330.",
    "nedelko": "Nedelko, V. M. (2018). On the maximization of quadratic weighted kappa.",
    "paule": "Paule, R. C. and Mandel, J. (1982). Consensus values and weighting factors. Journal "
    "of Research of the National Bureau of Standards 87(5), 377–385.",
    "knapp": "Knapp, G. and Hartung, J. (2003). Improved tests for a random effects "
    "meta-regression with a single covariate. Statistics in Medicine 22(17), 2693–2710.",
    "sidik": "Sidik, K. and Jonkman, J. N. (2006). Robust variance estimation for random effects "
    "meta-analysis. Computational Statistics and Data Analysis 50(12), 3681–3701.",
    "head clm": "Vargas, V. M., Gutiérrez, P. A. and Hervás-Martínez, C. (2020). Cumulative link "
    "models for deep ordinal classification. Neurocomputing 401, 48–58.",
    "head gp": "Liu, Y., Wang, F. and Kong, A. W. K. (2019). Probabilistic deep ordinal "
    "regression based on Gaussian processes. ICCV, 5301–5309.",
    "head cnnpor": "Liu, Y., Kong, A. W. K. and Goh, C. K. (2018). A constrained deep neural "
    "network for ordinal regression. CVPR, 831–839.",
    "head unimodal": "Beckham, C. and Pal, C. (2017). Unimodal probability distributions for deep "
    "ordinal classification. ICML, 411–419.",
    "head niu": "Niu, Z., Zhou, M., Wang, L., Gao, X. and Hua, G. (2016). Ordinal regression with "
    "multiple output CNN for age estimation. CVPR, 4920–4928.",
    "head coral": "Cao, W., Mirjalili, V. and Raschka, S. (2020). Rank consistent ordinal "
    "regression for neural networks with application to age estimation. Pattern Recognition "
    "Letters.",
    "head corn": "Shi, X., Cao, W. and Raschka, S. (2023). Deep neural networks for "
    "rank-consistent ordinal regression based on conditional probabilities. Pattern Analysis and "
    "Applications.",
    "head red_svm": "Lin, H.-T. and Li, L. (2012). Reduction from cost-sensitive ordinal ranking "
    "to weighted binary classification. Neural Computation.",
    "head copoc": "Dey, P., Merugu, S. and Kaveri, S. (2023). Conformal prediction sets for "
    "ordinal classification. NeurIPS.",
    "head unimodal_net": "Cardoso, J. S., Cruz, R. and Albuquerque, T. (2025). Unimodal "
    "distributions for ordinal regression. IEEE Transactions on Artificial Intelligence.",
    "head ord_acl": "Yamasaki, R. (2022). Unimodal likelihood models for ordinal data. "
    "Transactions on Machine Learning Research.",
    "head gaussian": "Araújo, T., Aresta, G., Mendonça, L., Penas, S., Maia, C., Carneiro, Â., "
    "Mendonça, A. M. and Campilho, A. (2020). DR|GRADUATE: uncertainty-aware deep learning-based "
    "diabetic retinopathy grading in eye fundus images. Medical Image Analysis.",
    "head obd_ecoc": "Barbero-Gómez, J., Gutiérrez, P. A. and Hervás-Martínez, C. (2023). "
    "Error-correcting output codes in the framework of deep ordinal classification. Neural "
    "Processing Letters.",
    "loss dldl": "Gao, B.-B., Xing, C., Xie, C.-W., Wu, J. and Geng, X. (2017). Deep label "
    "distribution learning with label ambiguity. IEEE Transactions on Image Processing.",
    "loss dldl_v2": "Gao, B.-B., Zhou, H.-Y., Wu, J. and Geng, X. (2018). Age estimation using "
    "expectation of label distribution learning. IJCAI.",
    "loss mean_variance": "Pan, H., Han, H., Shan, S. and Chen, X. (2018). Mean-variance loss for "
    "deep age estimation from a face. CVPR.",
    "loss cdw_ce": "Polat, G., Ergenc, I., Kani, H. T., Alahdab, Y. O., Atug, O. and Temizel, A. "
    "(2022). Class distance weighted cross-entropy loss for ulcerative colitis severity "
    "estimation. MIUA.",
    "loss slace": "Nachmani, I., Genossar, B., Scharf, C., Shraga, R. and Gal, A. (2025). SLACE: "
    "a monotone and balance-sensitive loss function for ordinal regression. AAAI.",
    "loss co2": "Albuquerque, T., Cruz, R. and Cardoso, J. S. (2021). Ordinal losses for "
    "classification of cervical cancer risk. PeerJ Computer Science.",
}


_PARTS = re.compile(
    r"(?P<authors>.+?) \((?P<year>\d{4})\)\. (?P<title>.+?\??)(?:(?<=\?)|\.)"
    r"(?: (?P<venue>\D+?)(?: (?P<volume>\d+)(?:\((?P<number>\d+)\))?)?(?:, (?P<pages>\d+–\d+))?\.)?"
)
_BOOK_PUBLISHERS = {"Wiley"}
_CONFERENCES = {"AAAI", "CVPR", "ICCV", "ICML", "IJCAI", "MICCAI", "MIUA", "NeurIPS"}


class Reference(NamedTuple):
    cited: str
    entry: str

    @property
    def key(self) -> str:
        """Its BibTeX key, such as holm1979."""
        plain = unicodedata.normalize("NFD", self.cited).encode("ascii", "ignore").decode()
        name, year = re.findall(r"^\w+|\d{4}", plain)
        return f"{name.lower()}{year}"

    def fields(self) -> tuple[str, dict[str, str]]:
        """Return its kind of BibTeX entry, and its fields as plain text."""
        parts = _PARTS.fullmatch(self.entry)
        assert parts is not None, self.entry
        fields = {name: text for name, text in parts.groupdict().items() if text}
        author = re.sub(r"(?<=\.), ", " and ", fields.pop("authors"))
        venue = fields.pop("venue", "")
        kind, place = "article", "journal"
        if venue in _BOOK_PUBLISHERS:
            kind, place = "book", "publisher"
        elif venue in _CONFERENCES:
            kind, place = "inproceedings", "booktitle"
        return kind if venue else "misc", {"author": author, **fields} | (
            {place: venue} if venue else {}
        )


def _citation(entry: str) -> str:
    """Shorten an entry to "Holm, 1979", "Cochran and Cox, 1957" or "Lu et al., 2022"."""
    authors, year = re.split(r"[()]", entry)[:2]
    surnames = re.findall(r"([\w-]+), ", authors)
    return f"{surnames[0]} et al., {year}" if surnames[2:] else f"{' and '.join(surnames)}, {year}"


REFERENCES = {key: Reference(_citation(entry), entry) for key, entry in _ENTRIES.items()}


def cite(*keys: str) -> str:
    return f"({'; '.join(REFERENCES[key].cited for key in keys)})"


def cited_in(text: str) -> list[str]:
    return [work.entry for work in works_in(text)]


def works_in(text: str) -> list[Reference]:
    return sorted(
        (work for work in REFERENCES.values() if work.cited in text), key=lambda w: w.entry
    )
