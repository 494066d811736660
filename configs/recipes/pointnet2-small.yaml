# PointNet++ sized to learn in a few minutes on a CPU. The demo uses it: `train --recipe` takes a copy.
model: pointnet2
epochs: 14
batch_size: 8
optimizer: {rate: 0.003, weight_decay: 0}
schedule: {name: cosine, warm_up: 0.05}
samples: {points: 512, voxel: 0.006, aliens: 3, negatives: 10, per_epoch: 2000, validation: 160}
network:
  centres: [128, 32, 10, 5]
  radii: [0.014, 0.035, 0.07, 0.1]
  members: 12
  scored_points: 64
