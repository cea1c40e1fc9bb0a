# Liu et al.'s ablations of GP-DNNOR: a Gaussian likelihood, a CNN and a GP trained separately, and
# a multiclass GP. A small network from scratch takes the place of their pretrained VGG-16.
name: retina-liu
select: {metric: mae, decoder: auto}
train:
  {epochs: 30, batch_size: 64, optimizer: adamw, lr: 1e-2, weight_decay: 0.05,
   schedule: cosine, warmup_epochs: 1}
tasks:
  retina:
    data: {path: ../../shards/retina, augment: flips}
    backbone: {name: small_cnn, trunk_size: 16}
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
  gp_default: {head: {name: gp}}
  softmax: {head: {name: softmax}}
report: {baseline: gp_dnnor}
