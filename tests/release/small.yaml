seeds: [0, 1]
training: {optimizer: sgd, lr: 0.05, batch_size: 32}
datasets:
  Sample: {kind: fashion-mnist-sample, model: plugins/models.py:linear}
strategies:
  FedAvg: {kind: fedavg}
  Private: {kind: dp-fixed, noise_multiplier: 0.1}
experiments:
  main: {clients: 3, rounds: 2}
