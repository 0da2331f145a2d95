# The paper's remark that client Adam slightly beats SGD, each at torch's defaults: see docs/checks.md.
name: optimizers
seeds: [0, 1, 2]

datasets:
  MNIST: {kind: mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}

distributions:
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg (Adam): {kind: fedavg, training: {optimizer: adam, lr: 0.001}}
  FedAvg (SGD): {kind: fedavg, training: {optimizer: sgd, lr: 0.001}}

experiments:
  main: {clients: 10, rounds: 25}
