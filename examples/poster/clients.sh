#!/bin/sh
# The poster's table of 50 and 100 clients: 16 runs. Further options are passed on.
# The poster names no data or setting for it. These are cifar100.yaml's, a guess from its accuracies.
exec tailflower compare "$(dirname "$0")/../cifar100.yaml" \
  --vary partition.clients=50,100 \
  --vary 'strategy=fedlc,fedyoyo,{name: fedetf-dr, norm: batch},fedloge' \
  --vary 'relabel.quantile=0,0.05' \
  --out runs/poster-clients --resume "$@"
