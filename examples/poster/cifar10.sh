#!/bin/sh
# The CIFAR-10 half of the poster's Table 2: 24 runs. Further options, such as --seeds, are passed on.
# The differences by the last key are the poster's table of gains, which adds up medium and tail.
exec tailflower compare "$(dirname "$0")/../cifar10.yaml" \
  --vary data.imbalance.factor=50,100 --vary partition.alpha=0.1,0.3,10 \
  --vary 'strategy={name: fedetf-dr, norm: batch},fedloge' \
  --vary 'relabel.quantile=0,0.05' \
  --out runs/poster-cifar10 --resume "$@"
