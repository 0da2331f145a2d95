name: paper
seeds: [0, 1, 2]
training: {optimizer: adam, lr: 0.001, momentum: 0.0, weight_decay: 0.0, 
    batch_size: 64, epochs: 1, holdout: 0.2}
participation: 1.0
datasets:
  MNIST:
    kind: mnist
    model: mnist-cnn
    mean: [0.1307]
    std: [0.3081]
    augment: [crop, flip]
    training: {}
    target_accuracy: null
  FMNIST:
    kind: fashion-mnist
    model: mnist-cnn
    mean: [0.1307]
    std: [0.3081]
    augment: [crop, flip]
    training: {}
    target_accuracy: null
  CIFAR-10 (JPEG):
    kind: folder
    model: cifar-cnn
    mean: [0.5]
    std: [0.5]
    augment: [crop, flip]
    training: {}
    target_accuracy: null
    path: data/cifar10-jpeg
    size: null
    channels: null
distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5, min_size: 10, self_balancing: false}
attacks:
  none: {kind: none}
strategies:
  FedAvg:
    kind: fedavg
    training: {}
    tune: {}
    client: null
  FedAvgM:
    kind: fedavgm
    training: {}
    tune: {}
    client: null
    server_momentum: 0.9
    server_learning_rate: 1.0
  FedAdam:
    kind: fedadam
    training: {}
    tune: {}
    client: null
    eta: 0.1
    tau: 1e-09
    beta_1: 0.9
    beta_2: 0.99
  FedAdagrad:
    kind: fedadagrad
    training: {}
    tune: {}
    client: null
    eta: 0.1
    tau: 1e-09
  FedMedian:
    kind: fedmedian
    training: {}
    tune: {}
    client: null
  FedProx:
    kind: fedprox
    training: {}
    tune: {}
    client: null
    proximal_mu: 0.01
  DP (Flower):
    kind: dp-adaptive-flower
    training: {}
    tune: {}
    client: null
    noise_multiplier: 0.5
    initial_clipping_norm: 0.1
    target_clipped_quantile: 0.5
    clip_norm_lr: 0.2
    clipped_count_stddev: null
  DP (corrected):
    kind: dp-adaptive
    training: {}
    tune: {}
    client: null
    noise_multiplier: 0.5
    initial_clipping_norm: 0.1
    target_clipped_quantile: 0.5
    clip_norm_lr: 0.2
    clipped_count_stddev: null
experiments:
  main:
    clients: 10
    rounds: 25
    participation: null
    training: {}
    datasets: null
    distributions: null
    attacks: null
    strategies: null
    seeds: null
  scale:
    clients: 20
    rounds: 50
    participation: null
    training: {}
    datasets: [MNIST]
    distributions: null
    attacks: null
    strategies: null
    seeds: null
network: null
delta: 1e-05
