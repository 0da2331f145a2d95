# The default study, config.yaml, with eight seeds and the control runs that three claims need.
# It has not been run in full: results/reference has three seeds and no control runs.
name: replication
seeds: [0, 1, 2, 3, 4, 5, 6, 7]

training: {optimizer: adam, lr: 0.001, batch_size: 64, epochs: 1, holdout: 0.2}

datasets:
  MNIST: {kind: mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  CIFAR-10: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5, augment: [crop, flip]}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg}
  FedAvgM: {kind: fedavgm, server_momentum: 0.9}
  FedAdam: {kind: fedadam, eta: 0.1, tau: 1.0e-9}
  FedAdagrad: {kind: fedadagrad, eta: 0.1, tau: 1.0e-9}
  FedMedian: {kind: fedmedian}
  FedProx: {kind: fedprox, proximal_mu: 0.01}
  DP (Flower): {kind: dp-adaptive-flower, noise_multiplier: 0.5}
  DP (corrected): {kind: dp-adaptive, noise_multiplier: 0.5}
  FedAvg (SGD): {kind: fedavg, training: {optimizer: sgd}} # at Adam's rate, with no momentum
  DP (Flower) without noise: {kind: dp-adaptive-flower, noise_multiplier: 0}
  DP (corrected) without noise: {kind: dp-adaptive, noise_multiplier: 0}

experiments:
  main:
    clients: 10
    rounds: 25
    strategies: &compared
      [FedAvg, FedAvgM, FedAdam, FedAdagrad, FedMedian, FedProx, DP (Flower), DP (corrected)]
  scale: {clients: 20, rounds: 50, datasets: [MNIST], strategies: *compared}
  controls:
    clients: 10
    rounds: 25
    distributions: [IID]
    strategies: [FedAvg, FedAvg (SGD), DP (Flower) without noise, DP (corrected) without noise]
