# PointWeb as the paper trains it. docs/train.md explains each key.
model: pointweb
epochs: 75
batch_size: 2
optimizer: {name: adam, rate: 0.001, weight_decay: 0.0001, clip: 1}
schedule: {name: step, every: 20, factor: 0.5}
loss: {focal: 2, dice: true, cross_entropy: true, weighted: true}
network:
  centres: [1024, 256, 64, 16]
  members: 32
