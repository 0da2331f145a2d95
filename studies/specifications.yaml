# Which of the settings that the paper leaves open give its results? See docs/specifications.md.
# Each experiment is one candidate for the clients' settings. A specification is one experiment with
# one row for each of the paper's seven strategies.
name: specifications
seeds: [100, 101] # no other study uses these, so the paper's study can test the choice
training: {optimizer: adam, holdout: 0.2}

datasets: # a label for each way of preparing and modelling the same images
  MNIST aug: {kind: mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  MNIST std: {kind: mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081}
  MNIST: {kind: mnist, model: mnist-cnn, mean: 0.5, std: 0.5}
  MNIST LeNet: {kind: mnist, model: lenet, mean: 0.5, std: 0.5}
  FMNIST aug: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  FMNIST std: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081}
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.5, std: 0.5}
  FMNIST LeNet: {kind: fashion-mnist, model: lenet, mean: 0.5, std: 0.5}
  CIFAR-10 aug: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5, augment: [crop, flip]}
  CIFAR-10: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies: # FedProx with mu 0 is FedAvg, so it needs no row
  FedAvg: {kind: fedavg}
  FedAvgM 0.9: {kind: fedavgm, server_momentum: 0.9}
  FedAvgM 0.5: {kind: fedavgm, server_momentum: 0.5}
  FedAdam 0.1: {kind: fedadam, eta: 0.1, tau: 1.0e-9}
  FedAdam 0.1 tau 1e-3: {kind: fedadam, eta: 0.1, tau: 1.0e-3}
  FedAdam 0.01: {kind: fedadam, eta: 0.01, tau: 1.0e-9}
  FedAdagrad 0.1: {kind: fedadagrad, eta: 0.1, tau: 1.0e-9}
  FedAdagrad 0.01: {kind: fedadagrad, eta: 0.01, tau: 1.0e-9}
  FedMedian: {kind: fedmedian}
  FedProx 0.01: {kind: fedprox, proximal_mu: 0.01}
  FedProx 1: {kind: fedprox, proximal_mu: 1}
  DP (Flower): {kind: dp-adaptive-flower, noise_multiplier: 0.5}

experiments:
  First guess:
    training: {lr: 0.001, batch_size: 64}
    datasets: [MNIST aug, FMNIST aug, CIFAR-10 aug]
  torch defaults:
    training: {lr: 0.001, batch_size: 32}
    datasets: [MNIST, FMNIST, CIFAR-10]
  Template:
    training: {lr: 0.01, batch_size: 32}
    datasets: [MNIST LeNet, FMNIST LeNet, CIFAR-10]
  Step by step:
    training: {lr: 0.005, batch_size: 32}
    datasets: [MNIST LeNet, FMNIST LeNet, CIFAR-10]
  Five epochs: # five times the cost, so one seed and the rows of the pilot
    training: {lr: 0.001, batch_size: 64, epochs: 5}
    datasets: [MNIST std, FMNIST std, CIFAR-10]
    strategies: [FedAvg, FedAvgM 0.9, FedAdam 0.01, FedAdagrad 0.01, FedMedian, FedProx 0.01, DP (Flower)]
    seeds: [100]
