# Every trainable head with its defaults, for about 300 steps at a learning rate of 1e-3.
# It shows whether a head fails to learn.
name: heads-short
select: {decoder: own}
train: {sampling: auto}
data: {augment: flips}
tasks:
  retina: {data: {path: ../shards/retina}, train: {epochs: 20}}
  knee: {data: {path: ../shards/knee}, train: {epochs: 3}}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  niu: {head: {name: niu}}
  coral: {head: {name: coral}}
  corn: {head: {name: corn}}
  regression: {head: {name: regression}}
  red_svm: {head: {name: red_svm}}
  gp_multiclass: {head: {name: gp_multiclass}}
