# The methods of the benchmark's end-to-end track on RetinaMNIST, chosen for accuracy, each with the
# same search budget.
name: retina-accuracy
select: {metric: accuracy, decoder: auto}
search: {trials: 8, prune: true, defaults: true}
space:
  train.lr: {log: [2e-3, 2e-2]}
  train.weight_decay: {log: [1e-2, 3e-1]}
train: {epochs: 20, batch_size: 64, optimizer: adamw, schedule: cosine, warmup_epochs: 1, sampling: plain}
tasks:
  retina:
    data: {path: ../../shards/retina, augment: {hflip: true, vflip: true, tta: true}}
    backbone: {name: small_cnn, trunk_size: 16}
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
