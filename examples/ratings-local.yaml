# Each of four sites trains RDA on its own rows, keeps the model, and reports only its scores.
# ratings.csv is synthetic: see ratings-federated.yaml.
seed: 0
task: label-distribution
data:
  source: ratings.csv
  label: [one, two, three, four, five]
partition: {clients: 4, alpha: 0.5}
strategy: {name: rda, mode: local}
