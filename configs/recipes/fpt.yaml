# Fast Point Transformer as the paper trains it. docs/train.md explains each key.
model: fpt
epochs: 25
batch_size: 2
optimizer: {name: sgd, rate: 0.1, momentum: 0.9, weight_decay: 0.0001, clip: 1}
schedule: {name: cosine, warm_up: 0.1}
loss: {focal: null, dice: false, cross_entropy: true}
network:
  voxel: 0.02
