# Three strategies at the settings of
# github.com/samuele-lolli/Aggregation-Federated-Learning-Analysis: see docs/checks.md.
name: check-lolli
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.01, momentum: 0.9, batch_size: 32, epochs: 1, holdout: 0.2}

datasets:
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081, augment: [crop, flip]}

distributions:
  IID: {kind: iid}
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg}
  FedProx: {kind: fedprox, proximal_mu: 0.01}
  FedAdam: {kind: fedadam, eta: 0.1, beta_1: 0.7, beta_2: 0.99, tau: 0.01}

experiments:
  main: {clients: 10, rounds: 40}
