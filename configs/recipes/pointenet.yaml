# PointeNet as the paper trains it. docs/train.md explains each key.
model: pointenet
epochs: 50
batch_size: 2
optimizer: {name: adam, rate: 0.003, weight_decay: 0, clip: 1}
schedule: {name: step, every: 40, factor: 0.5}
loss: {focal: 2, dice: true}
network:
  centres: [512, 128, 32, 8]
  members: 32
  geometry_stages: 4
