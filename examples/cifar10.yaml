# The CIFAR-10 setting of the FedReLa paper's poster. poster/ has the comparisons for its tables.
# This is 35 million image passes through ResNet-18: days on a CPU.
seed: 0
data:
  source: cifar10
  augment: true
  imbalance: {factor: 50, profile: exponential}
partition: {clients: 40, alpha: 0.3}
model: {name: resnet18}
strategy: {name: fedloge}
train: {rounds: 500, epochs: 5, batch_size: 8, lr: 0.03, momentum: 0.5}
relabel: {round: 450, quantile: 0.05, lr_scale: 0.1, passes: 5, composition: published}
evaluate: {every: 10}
