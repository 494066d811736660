# PointNet++ as the paper trains it. docs/train.md explains each key.
model: pointnet2
epochs: 75
batch_size: 2
optimizer: {name: adam, rate: 0.01, weight_decay: 0.0001, clip: 1}
schedule: {name: cyclic, low: 0.0001, steps: 2000}
loss: {focal: 1, dice: true}
network:
  centres: [1024, 256, 64, 16]
  radii: [0.01, 0.05, 0.2, 0.3]
  members: 32
