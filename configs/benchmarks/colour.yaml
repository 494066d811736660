# How much of the score is the print? With shape alone, every point is the same grey, in samples and in scenes.
title: Colour against shape alone
networks: [pointnet2, pointenet]
recipe:
  epochs: 50
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
variants:
  colour: {inputs: {color: true}}
  shape: {inputs: {color: false}}
