# What each sweep key and option means, in the order of the reference. Run `make reference` after
# an edit. Defaults and choices come from the code. Links start at docs/reference/.

top level:
  name: The sweep's name in the store and in MLflow. By default the file's name
  tasks: Each task by name. Required
  methods: Each method by name. Required
  seeds: Each setting trains once per seed
  folds: The folds to run, from 0. By default all. A task may set it too
  head: "`name` and [its options](components.md#heads)"
  feature_method: "`name` and [its options](components.md#feature-methods). By default, or with `name: null`, there is none"
  backbone: "`name` and [its options](components.md#backbones). By default `small_cnn`"
  grid: "[Lists of values](../guides/sweeps.md#try-a-grid) to try"
  space: "[Ranges](../guides/sweeps.md#search-with-optuna) for a search"
  select: "[Below](#select)"
  data: "[Below](#data)"
  train: "[Below](#train)"
  search: "[Below](#search)"
  report: "[Below](#report)"

select:
  metric: The [metric](components.md#metrics) that chooses epochs and settings on validation
  decoder: "[One rule for every head](../concepts/decoders.md)"
  reseed: Train the winner again on [fresh seeds](../concepts/fairness.md#validation-chooses)

data:
  path: A data set's folder, relative to the sweep file, or [its URL](machines.md#urls). Required
  augment: A preset or a mapping, [below](#dataaugment). By default `none`
  read: Decode the images once, or [read the shards in every epoch](machines.md#streaming)
  share: The share of the training groups to use
  views: >-
    How many augmented copies of each image a
    [frozen backbone](../guides/sweeps.md#freeze-the-backbone) caches. 0 caches nothing
  standardise_features: Give a frozen backbone's features mean 0 and SD 1

data.augment:
  hflip: Flip half of the images horizontally
  vflip: Flip half of the images vertically
  rotate: A range of degrees, anticlockwise. Each image gets its own draw. Uncovered parts are black
  zoom: A range of factors
  brightness: A range of factors
  contrast: A range of factors
  saturation: A range of factors
  hue: A range of degrees; 120 takes red to green
  shift: The largest shift along each axis, as a fraction of the side
  resize: Resize to a square with this side, also in evaluation
  crop: Crop a square with this side. In evaluation it is central
  tta: In validation, testing and prediction, average the features over the allowed flips
  custom: "[Your own augmentation](../guides/plugins.md#an-augmentation), which comes last"

train:
  epochs: >-
    The best validation epoch is kept, and the earliest in a tie. A feature method divides them between
    its stages, but with a head's `training: separate` each stage has them all
  patience: Stop after this many epochs without a better validation score
  batch_size: An epoch has ⌊training images ÷ batch size⌋ steps
  sampling: >-
    How batches are drawn. `plain` shuffles. `balanced` draws each rank equally often in an epoch. `every_rank` does so in
    each batch, whose size is rounded down to a multiple of the ranks. `auto` follows the head's paper
  optimizer: The optimiser
  momentum: The momentum of `sgd`
  lr: The learning rate
  head_lr: The head's learning rate. By default `lr`
  weight_decay: It applies to weight matrices and kernels only
  schedule: "How the rates change. `cosine` falls towards 0, step by step, after the warm-up"
  lr_decay: "The schedule `exponential` multiplies the rates by exp(−`lr_decay` · epoch), from epoch 0"
  warmup_epochs: The rates rise linearly for this long. It may be a fraction
  clip_norm: The largest norm of the whole gradient
  class_weights: "[Give every rank the same weight](../concepts/losses.md#class-weights)"
  ema_decay: >-
    Score and keep a moving average of the weights and batch statistics. The initial weights have no
    share in it. Try 1 − 1 / (steps per epoch)
  tuned_blocks: >-
    Train only this many blocks, counting from the output. A block is a transformer layer or a
    residual block, and the stem is the first. The others keep their batch statistics, without dropout
  layer_decay: Each block trains at this factor times the rate of the block after it
  precision: The backbone's precision. Weights and head stay in float32. The processor has to support it

search:
  trials: The budget of each task, method and fold. Required
  wave: How many trials are proposed at once. A larger wave keeps more workers busy, and learns later
  prune: >-
    Stop a trial that is below the median of earlier waves at the same epoch. It cannot win then. The
    first two waves and the first third of the epochs are spared
  defaults: Also search the [default spaces](components.md#default-search-spaces)

report:
  baseline: The method that the others are compared with. By default the first
  focus: >-
    Your own method. It is also compared with each rival, and with the best rival on validation, in a
    Holm family of its own
  metric: The metric that is tested. By default `select.metric`
  pairs: Compare each method with the baseline, or all pairs
  margin: A difference within this is too small to matter
  decoder: "[Decode the saved outputs again](../concepts/decoders.md#where-decoders-differ)"
  coverage: How often a conformal rank interval should hold the true rank
  refer: "[Also judge each method as a test for this rank or higher](../guides/referral.md), counting from 0"
  sensitivity: The sensitivity on validation that the thresholds of `refer` are set for
  main_tasks: The tasks of the main table. By default all
  main_metrics: The metrics of the main table. By default the tested one
  names: "[Display names](../guides/paper.md#choose-the-columns-and-names)"
  figures: Draw figures
  images: Show test images, such as those graded worst. They may be private. This needs the data set

head clm:
  link: The link function F
  thresholds: The gaps are 0.001 + softplus(α), or the paper's α². A square sticks at 0
  learn_tau: Learn τ, which starts at 1
  tau_range: "`bounded` starts τ in U(1, 10) and clips it to [1, 1000]"
  batch_norm: Normalise l(x)
head gp:
  likelihood: The distribution function F
  training: "`separate` first trains the backbone under a softmax, then the GP on fixed features"
  width: The projection's width
  inducing_points: They start at real features, and the length scale at their median distance
  expectation: The piecewise bounds need the logistic likelihood and `nll`
  nodes: Gauss-Hermite nodes. Raise it if the latent's SD is several times σ
  pieces: The pieces of the bound
  thresholds: As for `clm`
  first_threshold: "`fixed` keeps it at −1, and starts the gaps at 1"
  updates: "`alternating` gives the thresholds a second pass per batch"
  linear_mean: A linear prior mean, which gives the backbone a gradient from the first step
  variational_rate_factor: Multiplies the head's rate for the variational posterior
head gp_multiclass:
  likelihood: "`robustmax` gives 0.999 to the rank with the largest latent"
  width: As for `gp`
  inducing_points: As for `gp`
  linear_mean: As for `gp`
  variational_rate_factor: As for `gp`
head cnnpor:
  hinge_weight: The hinge's weight C
  reduction: How the pairs' hinges are combined
head unimodal:
  distribution: The mass function h
  first_count: The Poisson counts from 1 in the authors' code, and from 0 in dlordinal
  tau: The initial temperature τ
  learn_tau: Learn τ
head logistic_regression:
  penalty: The weight λ of the L2 penalty
head red_svm:
  cost: The cost C
  training: "`separate` first trains the backbone under a softmax, as in RED-SVM@deep"

soft labels:
  soft_labels: The [distribution q](../concepts/losses.md#soft-labels)
  soft_weight: The weight of q. The true rank keeps the rest
  soft_temperature: T, for `exponential`
  soft_share: Each neighbour's share, for `triangular`. At most 2/9
  soft_alpha: α, for `geometric`

loss dldl: {sigma: "The width σ, in ranks"}
loss dldl_v2: {sigma: "The width σ, in ranks", mean_weight: The weight λ}
loss mean_variance: {mean_weight: The weight λ₁, variance_weight: The weight λ₂}
loss cdw_ce: {alpha: The exponent α}
loss slace: {alpha: The sharpness α}
loss co2: {hinge_weight: The weight λ, delta: The margin δ}

feature method rank_n_contrast:
  temperature: The temperature τ
  views: The views of each image in the first stage. Without random augmentation the default is 1
  share: The first stage's share of the epochs
  head_rate_factor: Multiplies the head's rate in the second stage, which is short
feature method cloc:
  weight: Multiplies the term
  share: The share of the epochs in which the margins are learned
feature method poe:
  kl_weight: The weight α
  ordinal_weight: The weight β
  margin: The margin δ
  distance: The distance D between two Gaussians
  draws: How many draws the head's loss is averaged over
feature method ordinal_entropy: {weight: Multiplies the term}
feature method ranksim: {weight: The weight γ, interpolation: The step λ of the gradient}
feature method mixup:
  alpha: "The weight w is drawn from Beta(α, α)"
  partners: "`near` prefers partners of a similar rank, as C-Mixup does"
  bandwidth: "The width h for `near`, in ranks"

every backbone:
  frozen: Fix the weights and the batch statistics
  neck: "With `frozen`, the widths of a [trainable MLP](../concepts/feature-methods.md#the-neck) on the features, such as `[256]`"
  weights: >-
    A `.safetensors` file or a saved state dict to start from, relative to the sweep file. It has to
    fill the backbone exactly, apart from a timm classifier and prefixes such as `module.`
backbone small_cnn:
  width: It gives 4 × `width` features
  trunk_size: Strided convolutions shrink the image to this side, before five 3 × 3 layers
backbone maxpool_cnn:
  width: Its six 3 × 3 layers and a global maximum give 8 × `width` features
backbone timm:
  model: A timm name, `hf-hub:owner/name` or `local-dir:folder`. Required
  pretrained: Load its published weights. A name with a tag, or a repository, sets it
  options: Passed to the model's constructor
  commit: The model's commit on the Hub. By default the newest
  commit_is_implied: Planning sets it for [trials from before commits counted](formats.md#trial-ids)
  description: Planning fills it in from a local folder
backbone transformers:
  model: "`owner/name` or a local folder. Of a model such as CLIP, the image part is used. Required"
  pretrained: Load its published weights
  pooling: The class token, the patches' mean, both, or the model's own. `auto` prefers a final norm or attention pool, and then the class token
  options: Changes to the model's configuration
  commit: As for `timm`
  commit_is_implied: As for `timm`
  processing: Planning fills it in if the image processor does more than apply a mean and SD
  description: Planning fills it in from a local folder
backbone vargas_cnn:
  scaling: Pixels in [0, 1], or with mean 0 and SD 1. Images need at least 124 px
backbone vargas_resnet:
  scaling: As for `vargas_cnn`

metrics: >-
  Distances are on the declared scale, even where ranks are absent. Per-rank metrics range over the
  ranks in the truth, but in `macro_f1` a rank that is only predicted counts as 0. In `top2` and `top3`,
  ties go to the lower rank. `auc_K` counts ranks from 0, and is scored only where you name it. An
  undefined value never wins a selection.
