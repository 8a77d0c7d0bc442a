# Ten sites train one RDA model on Movie (Geng, 2016): how many viewers gave each of five scores.
# Movie.mat is in the datasets folder of https://github.com/SpriteMisaka/PyLDL. Put it beside this
# file, or pass --set data.source=PATH.
seed: 0
task: label-distribution
data: {source: Movie.mat}
partition: {clients: 10, alpha: 0.1}
strategy: {name: rda, mode: federated}
train: {rounds: 40}
