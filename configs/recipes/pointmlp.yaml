# PointMLP as the paper trains it. docs/train.md explains each key.
model: pointmlp
epochs: 50
batch_size: 2
optimizer: {name: adam, rate: 0.01, weight_decay: 0.0001, clip: 1}
schedule: {name: cyclic, low: 0.0001, steps: 2000}
loss: {focal: 2, dice: true, cross_entropy: true}
network:
  centres: [512, 128, 32, 8]
  members: 32
