description: Each method trains a head and an MLP of 256 units on frozen DINOv2-small features at 112 px.
side: 112
settings:
  search: {trials: 8}
  backbone:
    name: transformers
    model: facebook/dinov2-small
    commit: ed25f3a31f01632728cabb09d1542f84ab7b0056
    pooling: cls_mean
    frozen: true
    neck: [256]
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
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  rank_n_contrast:  # With the default share, the head has four epochs, and is best at its last.
    head: {name: softmax}
    feature_method: {name: rank_n_contrast, share: 0.5}
  cloc: {head: {name: softmax}, feature_method: {name: cloc}}
  poe: {head: {name: softmax}, feature_method: {name: poe, draws: 5}}  # 50 cost too much.
  ordinal_entropy: {head: {name: softmax}, feature_method: {name: ordinal_entropy}}
  ranksim:  # On validation, its winners pile up at the bottom of the default range of weights.
    head: {name: softmax}
    feature_method: {name: ranksim}
    space: {feature_method.weight: {log: [0.01, 100]}}
  # The three others with the best mean validation kappa in the track linear.
  dldl_v2: {head: {name: softmax, loss: dldl_v2}}
  soft_labels:
    head: {name: softmax}
    space: {head.soft_labels: {choice: [exponential, binomial, beta, triangular, geometric]}}
  gp_multiclass: {head: {name: gp_multiclass}}
