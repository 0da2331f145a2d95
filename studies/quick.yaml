# The paper's eight strategy rows on a bundled sample of Fashion-MNIST. It shows the pipeline at
# work; it is too small to rank strategies.
name: quick
seeds: [0, 1]
training: {optimizer: adam, lr: 0.001, batch_size: 16, epochs: 1, holdout: 0.2}

datasets:
  FMNIST sample: {kind: fashion-mnist-sample, model: mnist-cnn, mean: 0.1307, std: 0.3081}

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

experiments:
  main: {clients: 10, rounds: 10}
