# The paper's Table 3: its four best networks, on chunks four times as large. docs/benchmark.md explains each key.
title: SUODO_81920
networks: [pointnet2, pointcnn, pointmlp, pointenet]
recipe:
  epochs: 100
  samples: {points: 8192, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
reduced:
  samples: {points: 512}
paper:
  pointnet2: {parameters: 0.97, epoch_seconds: 1228, miou: 94.5, best_epoch: 64, epochs: 100}
  pointcnn: {parameters: 1.45, epoch_seconds: 3815, miou: 95.9, best_epoch: 32, epochs: 100}
  pointmlp: {parameters: 15.3, epoch_seconds: 527, miou: 97.4, best_epoch: 89, epochs: 100}
  pointenet: {parameters: 8.68, epoch_seconds: 632, miou: 99.4, best_epoch: 81, epochs: 100, seconds_per_million: 1.062}
