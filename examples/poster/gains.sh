#!/bin/sh
# The poster's table of gains on CIFAR-10, which comes from the runs of cifar10.sh. With one strategy
# at a time, each paired difference is FedReLa's gain; the poster adds up the medium and tail ones.
set -e
for strategy in '{name: fedetf-dr, norm: batch}' fedloge; do
  tailflower compare "$(dirname "$0")/../cifar10.yaml" \
    --vary data.imbalance.factor=50,100 --vary partition.alpha=0.1,0.3,10 \
    --vary "strategy=$strategy" \
    --vary 'relabel.quantile=0,0.05' \
    --out runs/poster-cifar10 --resume "$@"
done
