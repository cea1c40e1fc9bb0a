"""The built-in components. Reports and `ordbench list` read them without torch.

Each entry gives the class, a description, and the key of its source in references.bib.
"""

from ordbench.registry import Entry

HEADS = {
    "softmax": Entry("softmax:Softmax", "One logit per rank; ignores the order"),
    "clm": Entry(
        "clm:CumulativeLink",
        "Cumulative link: logit, probit, cloglog or Aranda-Ordaz",
        "vargas2020",
    ),
    "gp": Entry(
        "gp:GaussianProcess", "Sparse variational GP with an ordinal likelihood", "liu2019"
    ),
    "cnnpor": Entry("cnnpor:CNNPOR", "Softmax with a pairwise ranking hinge", "liu2018"),
    "unimodal": Entry("unimodal:Unimodal", "Binomial or Poisson probabilities", "beckham2017"),
    "niu": Entry("niu:Niu", "An independent logit for each question y > k", "niu2016"),
    "coral": Entry(
        "coral:CORAL", "A logit for each question y > k, with one shared weight vector", "cao2020"
    ),
    "corn": Entry("corn:CORN", "A logit for each question y > k, given y ≥ k", "shi2023"),
    "copoc": Entry(
        "copoc:COPOC", "Unimodal by construction, from a rising sequence folded at zero", "dey2023"
    ),
    "unimodal_net": Entry(
        "unimodal_net:UnimodalNet", "Unimodal, as the lower of two rising slopes", "cardoso2025"
    ),
    "ord_acl": Entry(
        "ord_acl:OrdACL", "Unimodal, from ordered adjacent-category logits", "yamasaki2022"
    ),
    "gaussian": Entry(
        "gaussian:Gaussian", "A Gaussian over the ranks, with a mean and SD per image", "araujo2020"
    ),
    "obd_ecoc": Entry(
        "obd_ecoc:ObdEcoc", "A sigmoid for each question y > k, and the nearest code", "barbero2023"
    ),
    "regression": Entry("regression:Regression", "One output, squared error, rounded"),
    "red_svm": Entry("red_svm:RedSVM", "An ordinal SVM on a softmax-trained backbone", "lin2012"),
    "gp_multiclass": Entry(
        "gp_multiclass:MulticlassGP", "One sparse GP per rank; ignores the order"
    ),
    "logistic_regression": Entry(
        "logistic_regression:LogisticRegression",
        "Softmax with an L2 penalty, solved to convergence on fixed features",
    ),
    "constant": Entry(
        "constant:Constant", "The training set's rank frequencies; ignores the image"
    ),
}
"""The modules are in `ordbench.heads`."""

LOSSES = {
    "nll": Entry("cross_entropy:CrossEntropy", "The negative log-likelihood, or cross-entropy"),
    "qwk": Entry("kappa:Kappa", "One minus the continuous quadratic weighted kappa"),
    "emd": Entry("earth_mover:EarthMover", "The squared earth mover's distance"),
    "expected_se": Entry("expected_error:ExpectedError", "The squared error of the expected rank"),
    "dldl": Entry("dldl:DLDL", "Cross-entropy with a Gaussian label distribution", "gao2017"),
    "dldl_v2": Entry(
        "dldl_v2:DLDLv2", "dldl plus the absolute error of the expected rank", "gao2018"
    ),
    "mean_variance": Entry(
        "mean_variance:MeanVariance", "nll plus penalties on the mean and variance", "pan2018"
    ),
    "cdw_ce": Entry("cdw_ce:CDWCE", "Class distance weighted cross-entropy", "polat2022"),
    "slace": Entry(
        "slace:SLACE", "Cross-entropy of soft labels with accumulated probabilities", "nachmani2025"
    ),
    "co2": Entry(
        "co2:CO2", "nll plus a hinge that asks for one peak, at the true rank", "albuquerque2021"
    ),
}
"""The modules are in `ordbench.heads.losses`."""

FEATURE_METHODS = {
    "rank_n_contrast": Entry(
        "rank_n_contrast:RankNContrast",
        "Orders the features by contrast, and then trains the head on them",
        "zha2023",
    ),
    "cloc": Entry(
        "cloc:CLOC", "A contrastive hinge with a learned margin between ranks", "pitawela2025"
    ),
    "poe": Entry("poe:POE", "Gaussian features, whose distances follow the ranks", "li2021"),
    "ordinal_entropy": Entry(
        "ordinal_entropy:OrdinalEntropy",
        "Draws each rank's features together, and pushes distant ranks apart",
        "zhang2023",
    ),
    "ranksim": Entry(
        "ranksim:RankSim", "Asks an image's neighbours to be in the order of ranks", "gong2022"
    ),
    "mixup": Entry("mixup:Mixup", "Trains on blends of two images", "zhang2018"),
}
"""The modules are in `ordbench.heads.feature_methods`."""

BACKBONES = {
    "small_cnn": Entry("small_cnn:SmallCNN", "A plain net, quick on a CPU"),
    "maxpool_cnn": Entry(
        "maxpool_cnn:MaxPoolCNN", "A small net for local findings, at about 112 px"
    ),
    "timm": Entry("timm_model:TimmModel", "Any timm model, pretrained or not"),
    "transformers": Entry("transformers_model:TransformersModel", "A Hugging Face vision model"),
    "vargas_cnn": Entry("vargas:VargasCNN", "Vargas et al.'s retinopathy net, for 128 px"),
    "vargas_resnet": Entry("vargas:VargasResNet", "Vargas et al.'s Adience ResNet, for 224 px"),
}
"""The modules are in `ordbench.backbones`."""

_BY_KIND = {"head": HEADS, "loss": LOSSES, "feature_method": FEATURE_METHODS, "backbone": BACKBONES}
SOURCES = {
    (kind, name): entry.source
    for kind, entries in _BY_KIND.items()
    for name, entry in entries.items()
    if entry.source
} | {("partners", "near"): "yao2022"}
"""What reports cite. Any option of a head may be added by its value, as ("link", "probit")."""
