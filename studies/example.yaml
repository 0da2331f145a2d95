# Your own model, strategy, client and compression, beside the built-in ones: see docs/plugins.md.
name: example
seeds: [0, 1]
training: {batch_size: 32}

datasets:
  FMNIST sample: {kind: fashion-mnist-sample, model: plugins/models.py:batch_norm_cnn}

distributions:
  non-IID: {kind: dirichlet, alpha: 0.5}

strategies:
  FedAvg: {kind: fedavg}
  Mine:
    kind: plugins/method.py:SmoothedAvg
    smoothing: 0.3
    client: plugins/method.py:SoftLabels
    compression: plugins/method.py:Signs

experiments:
  main: {clients: 5, rounds: 5}
