name: small
seeds: [0, 1]
training: {optimizer: sgd, lr: 0.05, momentum: 0.0, weight_decay: 0.0, 
    batch_size: 32, epochs: 1, holdout: 0.2}
participation: 1.0
datasets:
  Sample:
    kind: fashion-mnist-sample
    model: plugins/models.py:linear
    mean: [0.0]
    std: [1.0]
    augment: []
    training: {}
    target_accuracy: null
distributions:
  IID: {kind: iid}
attacks:
  none: {kind: none}
strategies:
  FedAvg:
    kind: fedavg
    training: {}
    tune: {}
    client: null
  Private:
    kind: dp-fixed
    training: {}
    tune: {}
    client: null
    noise_multiplier: 0.1
    clipping_norm: 1.0
experiments:
  main:
    clients: 3
    rounds: 2
    participation: null
    training: {}
    datasets: null
    distributions: null
    attacks: null
    strategies: null
    seeds: null
network: null
delta: 1e-05
