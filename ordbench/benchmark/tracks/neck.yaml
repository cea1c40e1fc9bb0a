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
  rank_n_contrast: {head: {name: softmax}, feature_method: {name: rank_n_contrast}}
  cloc: {head: {name: softmax}, feature_method: {name: cloc}}
  poe: {head: {name: softmax}, feature_method: {name: poe, draws: 5}}  # 50 cost too much.
  ordinal_entropy: {head: {name: softmax}, feature_method: {name: ordinal_entropy}}
  ranksim: {head: {name: softmax}, feature_method: {name: ranksim}}
