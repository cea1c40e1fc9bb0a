description: Each method is a head on frozen DINOv2-small features of images at 112 px.
side: 112
settings:
  search: {trials: 8}
  backbone:
    name: transformers
    model: facebook/dinov2-small
    commit: ed25f3a31f01632728cabb09d1542f84ab7b0056
    pooling: cls_mean
    frozen: true
  data: {augment: {resize: 112}}
  train: {epochs: 20, schedule: cosine, warmup_epochs: 1}
ranked_tasks:  # Each batch size gives about 20 steps per epoch.
  retina: {train: {batch_size: 64}}
  aptos: {train: {batch_size: 128}}
  knee: {train: {batch_size: 256}}
  blood: {train: {batch_size: 256}}
  herlev: {train: {batch_size: 32}}
  fgnet: {train: {batch_size: 32}}
  utkface: {train: {batch_size: 512}}
  pointing: {train: {batch_size: 128}}
  elpv: {train: {batch_size: 128}}
extra_tasks:
  historical: {train: {batch_size: 64}}
methods:
  softmax: {head: {name: softmax}}
  logistic_regression: {head: {name: logistic_regression}}
  clm: {head: {name: clm}}
  clm_kappa:  # On validation, its winners pile up at the top of the default range of rates.
    head: {name: clm, loss: qwk}
    space: {train.lr: {log: [0.005, 0.2]}}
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
