# benchmark.yaml with a tenth of the training images of its four largest data sets.
name: benchmark-tenth
search: {trials: 8}
backbone: {name: transformers, model: facebook/dinov2-small, pooling: cls_mean, frozen: true}
data: {augment: {resize: 112}, share: 0.1}
train: {epochs: 20, schedule: cosine, warmup_epochs: 1}
tasks:  # Each batch size gives about 20 steps per epoch.
  aptos: {data: {path: ../shards/aptos}, train: {batch_size: 16}}
  knee: {data: {path: ../shards/knee}, train: {batch_size: 32}}
  blood: {data: {path: ../shards/blood}, train: {batch_size: 16}}
  utkface: {data: {path: ../shards/utkface}, train: {batch_size: 64}}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  clm_kappa: {head: {name: clm, loss: qwk}}
  gp: {head: {name: gp}}
  unimodal: {head: {name: unimodal}}
  coral: {head: {name: coral}}
  corn: {head: {name: corn}}
  regression: {head: {name: regression}}
  emd: {head: {name: softmax, loss: emd}}
  dldl: {head: {name: softmax, loss: dldl}}
report: {baseline: softmax}
