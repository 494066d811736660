# The paper's Table 2. Each network has its recipe in ../recipes, epochs included. docs/benchmark.md explains each key.
title: SUODO_20480
networks: [pointnet2, pointcnn, pointmlp, pointenet, pointnet, pointweb, pointnext, randlanet, fpt, ptv3, dgcnn]
recipe:
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
paper:
  pointweb: {parameters: 0.98, epoch_seconds: 583, miou: 71.3, best_epoch: 55, epochs: 75}
  fpt: {parameters: 36, epoch_seconds: 495, miou: 75.8, best_epoch: 4, epochs: 25}
  pointnext: {parameters: 17.6, epoch_seconds: 1367, miou: 81.2, best_epoch: 121, epochs: 175}
  ptv3: {parameters: 31.7, epoch_seconds: 531, miou: 81.4, best_epoch: 48, epochs: 75}
  randlanet: {parameters: 1.3, epoch_seconds: 2800, miou: 83.9, best_epoch: 9, epochs: 50}
  dgcnn: {parameters: 1.28, epoch_seconds: 1974, miou: 85.3, best_epoch: 54, epochs: 75}
  pointnet: {parameters: 3.5, epoch_seconds: 167, miou: 86.9, best_epoch: 11, epochs: 150}
  pointcnn: {parameters: 1.45, epoch_seconds: 1004, miou: 92.7, best_epoch: 3, epochs: 25}
  pointnet2: {parameters: 0.97, epoch_seconds: 356, miou: 93.7, best_epoch: 32, epochs: 75}
  pointmlp: {parameters: 15.3, epoch_seconds: 189, miou: 98.1, best_epoch: 46, epochs: 50}
  pointenet: {parameters: 8.68, epoch_seconds: 187, miou: 99.7, best_epoch: 50, epochs: 50, seconds_per_million: 1.893}
