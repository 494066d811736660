# Does smoothing the depth help? Views hold it as the camera gave it. The filter is run on samples and on scenes.
title: Filtered against raw depth
networks: [pointnet2, pointenet]
recipe:
  epochs: 50
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
variants:
  raw: {inputs: {smooth: false}}
  filtered: {inputs: {smooth: true}}
reduced: # Averaging in voxels would filter both.
  samples: {points: 1024, voxel: null, aliens: 1}
