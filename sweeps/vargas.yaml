# Vargas, Gutiérrez and Hervás-Martínez, "Cumulative link models for deep ordinal classification":
# three links × three rates × three batch sizes × five runs on each data set, and softmax.
#   ordbench shard EYEPACS_FOLDER shards/eyepacs --size 128 --fit stretch
#   ordbench shard ADIENCE_FOLDER shards/adience --size 256 --fit stretch
#   ordbench run sweeps/vargas.yaml
# The paper picks its best setting on the test set. Here it is picked on validation, and then
# trained again with new seeds. runs.csv has the scores of every setting.
#
# This file follows the paper's text, and not the authors' code where the two differ. So each head
# keeps its own decoder, which `plan` warns of: the decoder alone can change the result's sign.
# To come closer to the code, add `decoder: mode, batch_norm: true, tau_range: bounded` to the clm
# head, and `train: {weight_decay: 2e-4}` to the adience task. docs/concepts/heads.md has the rest.
name: vargas
select: {metric: qwk, decoder: own}
train: {epochs: 100, optimizer: adam, schedule: exponential, sampling: balanced}
grid: {train.lr: [1e-2, 1e-3, 1e-4]}
tasks:
  retinopathy:
    data: {path: ../shards/eyepacs, augment: vargas_fundus}
    backbone: {name: vargas_cnn}
    grid: {train.batch_size: [5, 10, 15]}
  adience:
    data: {path: ../shards/adience, augment: vargas_faces}
    backbone: {name: vargas_resnet}
    folds: [4]  # The paper tests on the last fold only.
    grid: {train.batch_size: [64, 128, 256]}
methods:
  softmax: {head: {name: softmax}}
  clm:
    head: {name: clm, loss: qwk, thresholds: squares}
    grid: {head.link: [logit, probit, cloglog]}
report: {baseline: softmax}
