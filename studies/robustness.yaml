# Robust rules against two attackers among eleven clients: see docs/studies/robustness.md.
name: robustness
seeds: [0, 1, 2]

datasets:
  FMNIST: {kind: fashion-mnist, model: mnist-cnn, mean: 0.1307, std: 0.3081}

distributions:
  IID: {kind: iid}

attacks:
  none: {kind: none}
  label flip: {kind: label-flip, fraction: 0.2}
  sign flip: {kind: sign-flip, fraction: 0.2, scale: 5}
  noise: {kind: gaussian, fraction: 0.2, scale: 1}
  ALIE: {kind: alie, fraction: 0.2}
  IPM: {kind: ipm, fraction: 0.2, scale: 5}

strategies:
  FedAvg: {kind: fedavg}
  Median: {kind: fedmedian}
  Trimmed mean: {kind: trimmed-mean, beta: 0.2}
  Geometric median: {kind: geometric-median}
  Krum: {kind: krum, num_malicious_nodes: 2}
  Multi-Krum: {kind: multikrum, num_malicious_nodes: 2}
  Bulyan: {kind: bulyan, num_malicious_nodes: 2}

experiments:
  main: {clients: 11, rounds: 15} # Bulyan needs 4f + 3 clients
