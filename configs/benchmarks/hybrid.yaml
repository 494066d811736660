# The hybrid that the paper suggests, beside the three networks that it borrows from.
title: The hybrid against its parents
networks: [hybrid, pointnet2, pointcnn, pointenet]
recipe:
  epochs: 50
  samples: {points: 2048, aliens: 9, negatives: 10, per_epoch: 4000, validation: 400}
