# Do the networks fail in real scenes because of what they train on? Give --scenes, which the two are judged by.
title: Floating chunks against synthetic scenes
networks: [pointnet2, pointenet]
recipe:
  epochs: 50
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
  scene_samples: {points: 8192, voxel: 0.004}
variants:
  chunks: {scene_samples: null}
  scenes:
reduced:
  scene_samples: {points: 400, voxel: 0.011, views: 32, distractors: 200}
