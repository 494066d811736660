# Point Transformer V3 as the paper trains it. docs/train.md explains each key.
model: ptv3
epochs: 75
batch_size: 2
optimizer: {name: adam, rate: 0.01, weight_decay: 0.0001, clip: 1}
schedule: {name: cyclic, low: 0.0001, steps: 2000}
loss: {focal: 1, dice: true, cross_entropy: true, weighted: true}
network:
  voxel: 0.005
