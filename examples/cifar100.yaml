# The CIFAR-100 setting of the FedReLa paper's poster. poster/ has the comparisons for its tables.
# This is 11 million image passes through ResNet-34: days on a CPU.
seed: 0
data:
  source: cifar100
  augment: true
  imbalance: {factor: 100, profile: exponential}
partition: {clients: 10, alpha: 0.3}
model: {name: resnet34}
strategy: {name: fedloge}
train: {rounds: 200, epochs: 5, batch_size: 8, lr: 0.03, momentum: 0.5}
relabel: {round: 180, quantile: 0.05, lr_scale: 0.1, passes: 5, composition: published}
evaluate: {every: 10}
