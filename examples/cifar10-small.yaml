# The poster's CIFAR-10 task, cut down to what two cores train in minutes.
seed: 0
data:
  source: cifar10
  augment: true
  imbalance: {factor: 100, profile: exponential}
partition: {clients: 20, alpha: 0.3}
model: {name: resnet8}
train: {rounds: 100, epochs: 1, batch_size: 32, lr: 0.1, momentum: 0.5}
relabel: {round: 91}
evaluate: {every: 20}
