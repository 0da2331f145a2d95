# Makris et al., arXiv:2605.11010. docs/paper.md explains the values that the paper leaves open.
# Those marked "chosen" showed the most of its claims among the candidates that we ran. So those
# claims are attainable, which is no proof that the authors used these values. Those marked
# "assumed" had no rival among the candidates.
name: paper
seeds: [0, 1, 2]

training:
  optimizer: adam
  lr: 0.005 # chosen
  batch_size: 32 # chosen
  epochs: 1 # assumed
  holdout: 0.2 # assumed

datasets: # chosen: no augmentation, and the grey images' model, mean and std. The rest is assumed
  MNIST: {kind: mnist, model: lenet, mean: 0.5, std: 0.5}
  FMNIST: {kind: fashion-mnist, model: lenet, mean: 0.5, std: 0.5}
  CIFAR-10: {kind: cifar10, model: cifar-cnn, mean: 0.5, std: 0.5}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg}
  FedAvgM: {kind: fedavgm, server_momentum: 0.5} # chosen
  FedAdam: {kind: fedadam, eta: 0.01, tau: 1.0e-9} # chosen
  FedAdagrad: {kind: fedadagrad, eta: 0.1, tau: 1.0e-9} # eta is chosen, and tau assumed
  FedMedian: {kind: fedmedian}
  FedProx: {kind: fedprox, proximal_mu: 0} # chosen; this makes it FedAvg
  DP (Flower): {kind: dp-adaptive-flower, noise_multiplier: 0.5} # assumed
  DP (corrected): {kind: dp-adaptive, noise_multiplier: 0.5} # assumed

experiments:
  main: {clients: 10, rounds: 25}
  scale: {clients: 20, rounds: 50, datasets: [MNIST]}
