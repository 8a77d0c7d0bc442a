# The Fashion-MNIST benchmark: a long tail of 14,886 images over 20 very different clients.
seed: 0
data:
  source: fashion-mnist
  imbalance: {factor: 100, profile: exponential}
partition: {clients: 20, alpha: 0.1}
model: {name: cnn}
strategy: {name: fedloge}
train: {rounds: 60, epochs: 1, batch_size: 32, lr: 0.03, momentum: 0.5}
relabel: {round: 51, quantile: 0.05, lr_scale: 0.1}
