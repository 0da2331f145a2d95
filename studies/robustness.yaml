# Defences against strong attacks, with and without skew: see docs/studies/robustness.md.
name: robustness
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.05, batch_size: 32, steps: 5, holdout: 0}

datasets:
  FMNIST: {kind: fashion-mnist, model: linear}

distributions:
  IID: {kind: iid}
  skewed: {kind: dirichlet, alpha: 0.3}

attacks:
  none: {kind: none}
  ALIE 8%: {kind: alie, fraction: 0.08, z: search}
  IPM 8%: {kind: ipm, fraction: 0.08, scale: search}
  mimic 8%: {kind: mimic, fraction: 0.08}
  backdoor 8%: {kind: backdoor, fraction: 0.08}
  label flip 8%: {kind: label-flip, fraction: 0.08, overclaim: 100}
  ALIE 20%: {kind: alie, fraction: 0.2, z: search}
  IPM 20%: {kind: ipm, fraction: 0.2, scale: search}
  mimic 20%: {kind: mimic, fraction: 0.2}
  backdoor 20%: {kind: backdoor, fraction: 0.2}
  label flip 20%: {kind: label-flip, fraction: 0.2, overclaim: 100}

# A server does not know how many clients attack, so every defence allows for the larger share.
strategies:
  FedAvg: {kind: fedavg}
  Median: {kind: median}
  Trimmed mean: {kind: trimmed-mean, beta: 0.2}
  MeaMed: {kind: meamed, num_malicious_nodes: 5}
  Geometric median: {kind: geometric-median}
  Krum: {kind: krum, num_malicious_nodes: 5}
  Multi-Krum: {kind: multikrum, num_malicious_nodes: 5, weighting: equal}
  Bulyan: {kind: bulyan, num_malicious_nodes: 5}
  MDA: {kind: mda, num_malicious_nodes: 5}
  Centered clipping: {kind: centered-clipping, radius: 0.2}
  FLTrust: {kind: fltrust}
  Buckets + median: {kind: median, preaggregation: bucketing}
  NNM + median: {kind: median, preaggregation: {kind: nnm, num_malicious_nodes: 5}}
  Momentum + ARC + NNM + trimmed mean:
    kind: trimmed-mean
    client: client-momentum
    preaggregation: [{kind: arc, num_malicious_nodes: 5}, {kind: nnm, num_malicious_nodes: 5}]

experiments:
  few:
    clients: 25
    rounds: 30
    eval_every: 10
    attacks: [none, ALIE 8%, IPM 8%, mimic 8%, backdoor 8%, label flip 8%]
  many:
    clients: 25
    rounds: 30
    eval_every: 10
    attacks: [none, ALIE 20%, IPM 20%, mimic 20%, backdoor 20%, label flip 20%]
