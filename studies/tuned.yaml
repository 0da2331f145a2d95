# The same number of tries for every strategy, picked on holdout data: see docs/studies/tuned.md.
name: tuned
seeds: [0, 1, 2]

datasets:
  MNIST: {kind: mnist, model: lenet, mean: 0.1307, std: 0.3081, augment: [crop, flip]}

distributions:
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg, tune: {lr: [0.01, 0.003, 0.001]}}
  FedAvgM: {kind: fedavgm, tune: {server_momentum: [0.9, 0.6, 0.3]}}
  FedAdam: {kind: fedadam, tau: 1e-9, tune: {eta: [0.1, 0.01, 0.001]}}
  FedAdagrad: {kind: fedadagrad, tau: 1e-9, tune: {eta: [0.1, 0.01, 0.001]}}

experiments:
  main: {clients: 10, rounds: 25}
