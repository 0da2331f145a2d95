# When a model of its own helps a client: see docs/studies/personalised.md. It runs offline.
name: personalised
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.05, batch_size: 16, epochs: 2}

datasets:
  FMNIST sample: {kind: fashion-mnist-sample, model: mlp, mean: 0.286, std: 0.353}

distributions:
  IID: {kind: iid}
  two classes: {kind: shards, shards_per_client: 2}

strategies:
  FedAvg: {kind: fedavg}
  Fine-tuned: {kind: fedavg, finetune: {epochs: 1}}
  FedPer: {kind: fedavg, personal: [last-layer]}
  FedRep: {kind: fedrep, head_epochs: 2}
  Ditto: {kind: ditto, pull: 1}
  Alone: {kind: local}
  Pooled: {kind: centralized}

experiments:
  main: {clients: 20, rounds: 20, eval_every: 5}
