# Four real hospitals predict heart disease from a table: see docs/studies/hospitals.md.
name: hospitals
seeds: [0, 1, 2]
training: {optimizer: sgd, lr: 0.02, batch_size: 16, epochs: 1, holdout: 0}

datasets:
  Heart:
    kind: table
    path: hospitals/heart.csv
    label: disease
    client: hospital
    split: split
    model: linear
    metric: auc

strategies:
  FedAvg: {kind: fedavg}
  Fine-tuned: {kind: fedavg, finetune: {epochs: 5}}
  Alone: {kind: local}
  Pooled: {kind: centralized}

experiments:
  main: {rounds: 20}
