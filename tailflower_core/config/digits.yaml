# The embedded example: what `tailflower simulate` runs without a config.
seed: 0
data:
  source: digits
  imbalance: {factor: 20}
partition: {clients: 5, alpha: 0.5}
model: {name: mlp}
strategy: {name: fedloge}
train: {rounds: 40, epochs: 2, batch_size: 16, lr: 0.03}
relabel: {round: 31}
