# Vargas et al.'s design for fundus images: three links × three rates × three batch sizes × five
# runs, and softmax, with their loss, schedule, sampling and augmentation. The network is smaller
# than theirs, and it trains for 15 epochs and not 100.
name: retina-vargas
select: {metric: qwk, decoder: auto}
train: {epochs: 15, optimizer: adam, schedule: exponential, sampling: balanced}
grid:
  train.lr: [1e-2, 1e-3, 1e-4]
  train.batch_size: [5, 10, 15]
tasks:
  retina:
    data: {path: ../../shards/retina, augment: vargas_fundus}
    backbone: {name: small_cnn, trunk_size: 16}
methods:
  softmax: {head: {name: softmax}}
  clm_kappa:
    head: {name: clm, loss: qwk, thresholds: squares}
    grid: {head.link: [logit, probit, cloglog]}
report: {baseline: softmax}
