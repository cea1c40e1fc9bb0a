# The heads of heads-short.yaml, trained for 900 steps on the knee X-rays.
name: heads-long
select: {decoder: own}
train: {sampling: auto}
seeds: [0]
tasks:
  knee: {data: {path: ../shards/knee, augment: flips}, train: {epochs: 10}}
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
