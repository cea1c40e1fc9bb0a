# Liu, Wang and Kong, "Probabilistic deep ordinal regression based on Gaussian processes":
# GP-DNNOR, its ablations and its baselines, on 5 partitions, 20 partitions and 5 folds.
#   ordbench shard AESTHETICS_FOLDER shards/aesthetics --size 256 --fit stretch --category urban
#   ordbench shard HISTORICAL_FOLDER shards/historical --size 256 --fit stretch
#   ordbench shard ADIENCE_FOLDER shards/adience --size 256 --fit stretch
#   ordbench run sweeps/liu.yaml
# The paper names no optimiser, number of epochs or selection rule, so we chose them. The random
# partitions are ours too. The paper has one run per fold; add seeds to reduce the noise.
# As in the paper, each head keeps its own decoder, which `plan` warns of, and its own sampling.
name: liu
seeds: [0]
select: {metric: mae, decoder: own}
data: {augment: liu}
backbone: {name: timm, model: vgg16.tv_in1k, pretrained: true}
train: {epochs: 30, batch_size: 150, optimizer: adam, lr: 1e-4, sampling: auto}
tasks:
  aesthetics: {data: {path: ../shards/aesthetics}}
  historical: {data: {path: ../shards/historical}}
  adience: {data: {path: ../shards/adience}}
methods:
  gp_dnnor:
    head: &published
      name: gp
      expectation: piecewise_quadratic
      thresholds: squares
      first_threshold: fixed
      updates: alternating
      linear_mean: false
      variational_rate_factor: 1
  gp_gaussian:
    head: {<<: *published, likelihood: gaussian, expectation: quadrature}
  gp_separate:
    head: {<<: *published, training: separate}
  gp_separate_gaussian:
    head: {<<: *published, training: separate, likelihood: gaussian, expectation: quadrature}
  cnnm_gp:
    head: {name: gp_multiclass, likelihood: robustmax, linear_mean: false, variational_rate_factor: 1}
  softmax: {head: {name: softmax}}
  red_svm: {head: {name: red_svm}}
  niu: {head: {name: niu}}
  cnnpor: {head: {name: cnnpor}}
report: {baseline: softmax}
