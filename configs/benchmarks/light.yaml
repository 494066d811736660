# Do the dimmer light levels earn their capture time? Both variants are tested on all levels.
title: One light level against three
networks: [pointnet2, pointenet]
recipe:
  epochs: 50
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
variants:
  all-levels: {samples: {light: all}}
  one-level: {samples: {light: brightest}}
