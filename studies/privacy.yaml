# Accuracy against epsilon, with enough clients for it to mean something: see docs/studies/privacy.md.
name: privacy
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.01, batch_size: 16}
delta: 1e-5

datasets:
  FMNIST: {kind: fashion-mnist, model: plugins/models.py:linear, mean: 0.286, std: 0.353}

distributions:
  IID: {kind: iid}

strategies:
  FedAvg: {kind: fedavg}
  DP z=2: {kind: dp-adaptive, noise_multiplier: 2}
  DP z=8: {kind: dp-adaptive, noise_multiplier: 8}
  DP z=32: {kind: dp-adaptive, noise_multiplier: 32}
  DP z=90: {kind: dp-adaptive, noise_multiplier: 90, clipped_count_stddev: 200}

experiments:
  main: {clients: 1000, rounds: 20}
