# Accuracy against the Dirichlet alpha: see docs/studies/heterogeneity.md.
name: heterogeneity
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.05}

datasets:
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081}

distributions:
  alpha 0.05: {kind: dirichlet, alpha: 0.05}
  alpha 0.5: {kind: dirichlet, alpha: 0.5}
  alpha 100: {kind: dirichlet, alpha: 100}

strategies:
  FedAvg: {kind: fedavg}
  FedProx: {kind: fedprox, proximal_mu: 0.01}
  SCAFFOLD: {kind: scaffold, weighting: size} # as the others weigh their clients
  SCAFFOLD (equal): {kind: scaffold}
  FedNova: {kind: fednova}

experiments:
  main: {clients: 10, rounds: 25}
