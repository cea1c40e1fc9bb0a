# The end-to-end track of the benchmark: small networks from scratch, with one recipe for all methods.
# Of the rates 1e-3, 3e-3 and 1e-2, this one had the best mean validation kappa over all eight methods
# on aptos and blood. Seed 0 chose it, so that seed is left out here. Of the newer losses,
# mean_variance had the best mean validation kappa in the frozen track.
# On a processor without bfloat16, remove `precision`.
name: benchmark-scratch
seeds: [1, 2, 3, 4, 5]
backbone: {name: maxpool_cnn}
train:
  {batch_size: 32, optimizer: adamw, lr: 3e-3, weight_decay: 0.1,
   schedule: cosine, warmup_epochs: 1, precision: bfloat16}
tasks:
  retina:
    data:
      path: ../shards/retinamnist
      augment: &flips {hflip: true, vflip: true, tta: true, rotate: [-8, 8], zoom: [0.9, 1.1]}
    backbone: {name: small_cnn, trunk_size: 16}
    train: {epochs: 30}
  aptos: {data: {path: ../shards/aptos_64, augment: *flips}, train: {epochs: 20}}
  blood: {data: {path: ../shards/blood_64, augment: *flips}, train: {epochs: 12, precision: float32}}
  knee: {data: {path: ../shards/knee, augment: &mirror {<<: *flips, vflip: false}}, train: {epochs: 14}}
  utkface: {data: {path: ../shards/utkface_64, augment: *mirror}, train: {epochs: 6, precision: float32}}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  clm_kappa: {head: {name: clm, loss: qwk}}
  corn: {head: {name: corn}}
  mean_variance: {head: {name: softmax, loss: mean_variance}}
report: {baseline: softmax}
