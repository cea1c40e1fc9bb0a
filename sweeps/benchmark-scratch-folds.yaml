# benchmark-scratch.yaml for the small data sets, where five folds take the place of five seeds.
name: benchmark-scratch-folds
seeds: [1]
backbone: {name: maxpool_cnn}
train:
  {batch_size: 32, optimizer: adamw, lr: 3e-3, weight_decay: 0.1,
   schedule: cosine, warmup_epochs: 1, precision: bfloat16}
tasks:
  herlev:
    data:
      path: ../shards/herlev_64
      augment: &flips {hflip: true, vflip: true, tta: true, rotate: [-8, 8], zoom: [0.9, 1.1]}
    train: {epochs: 30}
  fgnet: {data: {path: ../shards/fgnet_64, augment: {<<: *flips, vflip: false}}, train: {epochs: 30}}
  pointing:  # A flip would reverse the label.
    data: {path: ../shards/pointing_64, augment: {rotate: [-8, 8], zoom: [0.9, 1.1]}}
    train: {epochs: 15, precision: float32}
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
