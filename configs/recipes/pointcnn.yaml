# PointCNN as the paper trains it. docs/train.md explains each key.
model: pointcnn
epochs: 25
batch_size: 2
optimizer: {name: adam, rate: 0.001, weight_decay: 0.0001, clip: 1}
schedule: {name: step, every: 20, factor: 0.5}
loss: {focal: 2, dice: true}
network:
  centres: [1024, 512, 128, 32]
