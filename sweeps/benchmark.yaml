# The frozen track of the benchmark: every head and loss on DINOv2-small features of nine data sets.
# ../docs/guides/benchmark.md says how to get the data, and ../reports/README.md has the findings.
name: benchmark
search: {trials: 8}
backbone: {name: transformers, model: facebook/dinov2-small, pooling: cls_mean, frozen: true}
data: {augment: {resize: 112}}
train: {epochs: 20, schedule: cosine, warmup_epochs: 1}
tasks:  # Each batch size gives about 20 steps per epoch.
  retina: {data: {path: ../shards/retina}, train: {batch_size: 64}}
  aptos: {data: {path: ../shards/aptos}, train: {batch_size: 128}}
  knee: {data: {path: ../shards/knee}, train: {batch_size: 256}}
  blood: {data: {path: ../shards/blood}, train: {batch_size: 256}}
  herlev: {data: {path: ../shards/herlev}, train: {batch_size: 32}}
  fgnet: {data: {path: ../shards/fgnet}, train: {batch_size: 32}}
  utkface: {data: {path: ../shards/utkface}, train: {batch_size: 512}}
  pointing: {data: {path: ../shards/pointing}, train: {batch_size: 128}}
  elpv: {data: {path: ../shards/elpv}, train: {batch_size: 128}}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  clm_kappa: {head: {name: clm, loss: qwk}}
  gp: {head: {name: gp}}
  gp_multiclass: {head: {name: gp_multiclass}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  niu: {head: {name: niu}}
  coral: {head: {name: coral}}
  corn: {head: {name: corn}}
  copoc: {head: {name: copoc}}
  unimodal_net: {head: {name: unimodal_net}}
  ord_acl: {head: {name: ord_acl}}
  gaussian: {head: {name: gaussian}}
  obd_ecoc: {head: {name: obd_ecoc}}
  regression: {head: {name: regression}}
  red_svm: {head: {name: red_svm}}
  kappa_loss: {head: {name: softmax, loss: qwk}}
  emd: {head: {name: softmax, loss: emd}}
  expected_se: {head: {name: softmax, loss: expected_se}}
  dldl: {head: {name: softmax, loss: dldl}}
  dldl_v2: {head: {name: softmax, loss: dldl_v2}}
  mean_variance: {head: {name: softmax, loss: mean_variance}}
  cdw_ce: {head: {name: softmax, loss: cdw_ce}}
  slace: {head: {name: softmax, loss: slace}}
  co2: {head: {name: softmax, loss: co2}}
  soft_labels:
    head: {name: softmax}
    space: {head.soft_labels: {choice: [exponential, binomial, beta, triangular, geometric]}}
  # mine: {head: {name: softmax, loss: "mine.py:Mine"}}
report: {baseline: softmax}
