# The default study, config.yaml, with eight seeds and the control runs that three claims need.
# It has not been run in full: results/reference has other settings, three seeds and no controls.
name: replication
seeds: [0, 1, 2, 3, 4, 5, 6, 7]

training: {optimizer: adam, lr: 0.005, batch_size: 32, epochs: 1, holdout: 0.2}

datasets:
  MNIST: {kind: mnist, model: lenet, mean: 0.5, std: 0.5}
  FMNIST: {kind: fashion-mnist, model: lenet, mean: 0.5, std: 0.5}
  CIFAR-10: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg}
  FedAvgM: {kind: fedavgm, server_momentum: 0.5}
  FedAdam: {kind: fedadam, eta: 0.01, tau: 1.0e-9}
  FedAdagrad: {kind: fedadagrad, eta: 0.1, tau: 1.0e-9}
  FedMedian: {kind: fedmedian}
  FedProx: {kind: fedprox, proximal_mu: 0}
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
