# The data of cifar10-small.yaml under a frozen, pretrained backbone. Needs the timm extra.
seed: 0
data:
  source: cifar10
  imbalance: {factor: 100, profile: exponential}
partition: {clients: 20, alpha: 0.3}
model: {name: "timm:vit_small_patch14_dinov2.lvd142m", frozen: true, input_size: 112}
strategy: {name: auto, pooled_statistics: true}
train: {rounds: 30}
