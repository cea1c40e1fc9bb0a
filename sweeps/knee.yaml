# The RetinaMNIST sweep, shortened, on knee X-rays grouped by patient.
#   ordbench shard KNEE_FOLDER shards/knee --size 64
#   ordbench run sweeps/knee.yaml
name: knee
seeds: [0, 1, 2, 3, 4]
select: {metric: qwk}
train: {epochs: 3, batch_size: 64, lr: 3e-3}
tasks:
  knee:
    data: {path: ../shards/knee, augment: flips}
    backbone: {name: small_cnn}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
report: {baseline: softmax}
