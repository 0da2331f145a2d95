# Karimireddy, He and Jaggi's (2022) robust rules under skew and mimicry: see docs/checks.md.
name: check-karimireddy
seeds: [0]
training: {optimizer: sgd, lr: 0.01, batch_size: 32, steps: 1, holdout: 0}

datasets:
  MNIST: {kind: mnist, model: plugins/karimireddy.py:cnn, mean: 0.1307, std: 0.3081}

distributions:
  sorted: {kind: plugins/karimireddy.py:sorted_by_label, honest: 20}

attacks:
  mimic: {kind: mimic, fraction: 0.2, who: last}

strategies:
  Mean: {kind: fedavg, weighting: equal}
  Krum: {kind: krum, num_malicious_nodes: 5}
  Median: {kind: median}
  # Their radius of 10 is on gradients, and an update is 0.01 times the gradient.
  Centered clipping: {kind: centered-clipping, radius: 0.1, iterations: 3}
  Mean in buckets: {kind: fedavg, preaggregation: bucketing}
  Krum in buckets: {kind: krum, num_malicious_nodes: 5, preaggregation: bucketing}
  Median in buckets: {kind: median, preaggregation: bucketing}
  Centered clipping in buckets:
    {kind: centered-clipping, radius: 0.1, iterations: 3, preaggregation: bucketing}

experiments:
  main: {clients: 25, rounds: 600, eval_every: 30}
