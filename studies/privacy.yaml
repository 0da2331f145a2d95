# What privacy costs in accuracy: see docs/studies/privacy.md.
name: privacy
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.02, batch_size: 16}
participation: 0.05
delta: 1e-5

datasets:
  FMNIST: {kind: fashion-mnist, model: linear, mean: 0.286, std: 0.353}

distributions:
  IID: {kind: iid}

strategies:
  FedAvg: {kind: fedavg}
  Clipping alone: {kind: dp-adaptive, noise_multiplier: 0}
  ε = 8: {kind: dp-adaptive, epsilon: 8}
  ε = 2: {kind: dp-adaptive, epsilon: 2}
  ε = 0.5: {kind: dp-adaptive, epsilon: 0.5}

experiments:
  main: {clients: 1000, rounds: 300, sampling: poisson, eval_every: 10}
  fixed size: {clients: 1000, rounds: 300, eval_every: 10, strategies: [ε = 8]}
