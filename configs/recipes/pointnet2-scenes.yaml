# PointNet++ on crops of synthetic frames, in 15 minutes of one core. With no --target it learns every item.
model: pointnet2
epochs: 8
batch_size: 32
optimizer: {name: muon, rate: 0.01, weight_decay: 0.01}
schedule: {name: cosine, warm_up: 0.02}
loss: {focal: null, dice: false, cross_entropy: true}
samples: {per_epoch: 16000, validation: 400}
scene_samples: {points: 1280, voxel: 0.007, crops_per_scene: 24}
network:
  centres: [160, 40, 10, 3]
  radii: [0.014, 0.035, 0.07, 0.16]
  members: 12
  scored_points: 96
