# Fed-Heart-Disease at the settings of github.com/owkin/FLamby: see docs/checks.md.
# FLamby's model has one sigmoid output. Ours has two outputs, whose difference moves twice as far
# in a step, so every rate here is half of FLamby's.
name: check-flamby
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
training: {optimizer: sgd, lr: 0.0005, batch_size: 4, steps: 100, holdout: 0}

datasets:
  Heart:
    kind: table
    path: hospitals/heart.csv
    label: disease
    client: hospital
    split: split
    standardize: client
    model: linear

strategies:
  FedAvg: {kind: fedavg}
  FedAdam:
    kind: fedadam
    eta: 0.005
    beta_1: 0.9
    beta_2: 0.999
    tau: 1e-8
    bias_correction: false
    training: {lr: 0.005}

experiments:
  main: {rounds: 15}
