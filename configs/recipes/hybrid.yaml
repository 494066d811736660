# The hybrid that the paper suggests and does not train, with PointeNet's recipe. docs/train.md explains each key.
model: hybrid
epochs: 50
batch_size: 2
optimizer: {name: adam, rate: 0.003, weight_decay: 0, clip: 1}
schedule: {name: step, every: 40, factor: 0.5}
loss: {focal: 2, dice: true}
network:
  centres: [1024, 256, 64, 16]
  radii: [0.01, 0.025, 0.05, 0.1]
  members: 16
