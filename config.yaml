# Makris et al., arXiv:2605.11010. What the paper leaves open is marked "assumed": see docs/paper.md.
name: paper
seeds: [0, 1, 2]

training:
  optimizer: adam
  lr: 0.001
  batch_size: 64 # assumed
  epochs: 1 # assumed
  holdout: 0.2 # assumed

datasets: # models, normalisation and augmentation are assumed
  MNIST: {kind: mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}
  CIFAR-10: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5, augment: [crop, flip]}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies: # every parameter is assumed
  FedAvg: {kind: fedavg}
  FedAvgM: {kind: fedavgm, server_momentum: 0.9}
  FedAdam: {kind: fedadam, eta: 0.1, tau: 1.0e-9}
  FedAdagrad: {kind: fedadagrad, eta: 0.1, tau: 1.0e-9}
  FedMedian: {kind: fedmedian}
  FedProx: {kind: fedprox, proximal_mu: 0.01}
  DP (Flower): {kind: dp-adaptive-flower, noise_multiplier: 0.5}
  DP (corrected): {kind: dp-adaptive, noise_multiplier: 0.5}

experiments:
  main: {clients: 10, rounds: 25}
  scale: {clients: 20, rounds: 50, datasets: [MNIST]}
