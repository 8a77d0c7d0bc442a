# Four sites train one RDA model. It needs no download: ratings.csv is synthetic, with 20 to 60
# votes a film, drawn around a mean score that depends on its other columns.
seed: 0
task: label-distribution
data:
  source: ratings.csv
  label: [one, two, three, four, five]
partition: {clients: 4, alpha: 0.5}
strategy: {name: rda, mode: federated}
train: {rounds: 40}
