# PointNet as the paper trains it. docs/train.md explains each key.
model: pointnet
epochs: 150
batch_size: 2
optimizer: {name: adam, rate: 0.01, weight_decay: 0.0001, clip: null}
schedule: {name: cyclic, low: 0.0001, steps: 2000}
loss: {focal: 1, dice: true, weighted: true}
