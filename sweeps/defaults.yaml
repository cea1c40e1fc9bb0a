# The losses, and the heads that heads-short.yaml lacks, with their default settings, beside softmax.
# The validation scores show whether a method trains, and not which is better.
name: defaults
seeds: [0, 1, 2]
backbone: {name: transformers, model: facebook/dinov2-small, pooling: cls_mean, frozen: true}
data: {augment: {resize: 112}}
report: {figures: false}
tasks:
  retina: {data: {path: ../shards/retina}}
  aptos: {data: {path: ../shards/aptos}}
  knee: {data: {path: ../shards/knee}}
  pointing: {data: {path: ../shards/pointing}, folds: [0]}
methods:
  softmax: {head: {name: softmax}}
  copoc: {head: {name: copoc}}
  unimodal_net: {head: {name: unimodal_net}}
  ord_acl: {head: {name: ord_acl}}
  gaussian: {head: {name: gaussian}}
  obd_ecoc: {head: {name: obd_ecoc}}
  dldl: {head: {name: softmax, loss: dldl}}
  dldl_v2: {head: {name: softmax, loss: dldl_v2}}
  mean_variance: {head: {name: softmax, loss: mean_variance}}
  cdw_ce: {head: {name: softmax, loss: cdw_ce}}
  slace: {head: {name: softmax, loss: slace}}
  co2: {head: {name: softmax, loss: co2}}
  geometric: {head: {name: softmax, soft_labels: geometric}}
  class_weights: {head: {name: softmax}, train: {class_weights: true}}
