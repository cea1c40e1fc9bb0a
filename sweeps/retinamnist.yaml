# Five heads with their defaults on RetinaMNIST. From the repository's root:
#   ordbench shard retinamnist shards/retina
#   ordbench run sweeps/retinamnist.yaml
name: retinamnist
seeds: [0, 1, 2, 3, 4]
train: {epochs: 20, batch_size: 64, lr: 3e-3}
tasks:
  retina:
    data: {path: ../shards/retina, augment: flips}
    backbone: {name: small_cnn}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
report: {baseline: softmax}
