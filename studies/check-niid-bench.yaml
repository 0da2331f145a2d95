# FedAvg and SCAFFOLD at the settings of Flower's baselines/niid_bench: see docs/checks.md.
name: check-niid-bench
seeds: [0]
training:
  optimizer: sgd
  lr: 0.01
  momentum: 0.9
  weight_decay: 1e-5
  batch_size: 64
  epochs: 10
  holdout: 0

datasets:
  FMNIST: {kind: fashion-mnist, model: plugins/models.py:lenet}

distributions:
  non-IID: {kind: dirichlet, alpha: 0.5, self_balancing: true}

strategies:
  FedAvg: {kind: fedavg}
  SCAFFOLD: {kind: scaffold, weighting: size}

experiments:
  main: {clients: 10, rounds: 50}
