# PointNeXt as the paper trains it. docs/train.md explains each key.
model: pointnext
epochs: 175
batch_size: 2
optimizer: {name: adam, rate: 0.01, weight_decay: 0.0001, clip: 1}
schedule: {name: cyclic, low: 0.0001, steps: 2000}
loss: {focal: 2, dice: true, cross_entropy: true, weighted: true}
network:
  centres: [2048, 512, 128, 32]
  radii: [0.02, 0.05, 0.1, 0.3]
  members: 32
