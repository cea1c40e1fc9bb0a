description: Each method fine-tunes an ImageNet ResNet-50 end to end, on images at 224 px.
side: 224
settings:
  search: {trials: 8}
  space:
    train.lr: {log: [3.0e-5, 3.0e-3]}
    train.weight_decay: {log: [1.0e-3, 0.3]}
  backbone: {name: timm, model: resnet50.a1_in1k, commit: 767268603ca0cb0bfe326fa87277f19c419566ef}
  data:
    augment: &mirrored {resize: 224, hflip: true, rotate: [-8, 8], zoom: [0.9, 1.1]}
  train: {epochs: 30, optimizer: adamw, batch_size: 32, schedule: cosine, warmup_epochs: 1}
ranked_tasks:
  retina: {}
  aptos: {}
  knee: {}
  blood: {}
  herlev: {}
  fgnet: {}
  utkface: {}
  pointing: {data: {augment: {<<: *mirrored, hflip: false}}}  # A flip would reverse the label.
  elpv: {}
extra_tasks:
  historical: {}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  rank_n_contrast: {head: {name: softmax}, feature_method: {name: rank_n_contrast}}
