description: Each method fine-tunes an ImageNet ResNet-18 end to end, on images at 64 px.
side: 112
settings:
  seeds: [0, 1, 2]
  search: {trials: 3, defaults: false}
  space: {train.lr: {choice: [3.0e-3, 1.0e-2, 3.0e-2]}}
  backbone: {name: timm, model: resnet18.a1_in1k, commit: 491b427b45c94c7fb0e78b5474cc919aff584bbf}
  data: {augment: {resize: 64, hflip: true, rotate: [-8, 8], zoom: [0.9, 1.1]}}
  train: {optimizer: adamw, weight_decay: 0.05, batch_size: 64, schedule: cosine, warmup_epochs: 1}
ranked_tasks:
  aptos: {train: {epochs: 8}}
  knee: {train: {epochs: 5}}
  blood: {train: {epochs: 4}}
  herlev: {train: {epochs: 8}}
  fgnet: {train: {epochs: 8}}
extra_tasks:
  historical: {train: {epochs: 10}}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  dldl_v2: {head: {name: softmax, loss: dldl_v2}}  # The best on validation in the track linear.
  rank_n_contrast: {head: {name: softmax}, feature_method: {name: rank_n_contrast}}
