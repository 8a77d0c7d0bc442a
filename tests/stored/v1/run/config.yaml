seed: 0
engine: auto
task: classification
data:
  source: digits
  root: /data
  test: null
  holdout: 0.2
  label: null
  ignore: []
  keep: []
  classes: null
  schema: null
  image_size: null
  augment: false
  imbalance:
    factor: 20.0
    profile: exponential
partition:
  clients: 2
  alpha: 0.5
  by: null
model:
  name: linear
  pretrained: false
  frozen: false
  input_size: null
strategy:
  name: fedloge
  server_momentum: 0.0
  sparsity: 0.6
  gamma: 1.0
  realigned_norm: 1.7
train:
  rounds: 2
  epochs: 2
  batch_size: 16
  lr: 0.03
  momentum: 0.5
  weight_decay: 0.0
  fraction: 1.0
relabel:
  round: 2
  quantile: 0.05
  lr_scale: 0.1
  period: null
  passes: 1
evaluate:
  every: 1
  groups: null
policy:
  deadline: 1800.0
  quorum: 0.5
  retries: 3
  join_wait: 120.0
checkpoints:
  keep: 2
faults: null
start_from: null
tensorboard: false
workers: 1
threads: 1
