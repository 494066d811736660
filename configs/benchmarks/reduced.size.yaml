# `benchmark --size reduced`: a few minutes of one core for each network. Copy it to make a size of your own.
# The networks keep their layers, weights and losses. The paper's schedules are longer than all of this training.
test_samples: 600
recipe:
  epochs: 4
  batch_size: 8
  optimizer: {rate: 0.003}
  schedule: {name: cosine, warm_up: 0.05}
  samples: {points: 128, voxel: 0.008, aliens: 3, per_epoch: 800, validation: 80}
networks:
  pointnet2:
    network: {centres: &more [48, 16, 8, 4], radii: &radii [0.02, 0.04, 0.08, 0.12], members: 12, scored_points: 64}
  pointcnn:
    network: {centres: *more, scored_points: 64}
  pointweb:
    network: {centres: *more, members: 12, scored_points: 64}
  hybrid:
    network: {centres: *more, radii: [0.012, 0.025, 0.05, 0.1], members: 8, scored_points: 64}
  pointmlp:
    network: {centres: &fewer [32, 12, 6, 3], members: 8, scored_points: 64}
  pointenet:
    network: {centres: *fewer, members: 8, scored_points: 64}
  pointnext:
    network: {centres: *fewer, radii: *radii, members: 8, scored_points: 64}
  randlanet:
    network: {members: 8}
  dgcnn:
    network: {members: 8}
  ptv3:
    optimizer: {rate: 0.0005} # Attention without batch norm needs a lower rate.
    network: {voxel: 0.024}
  fpt:
    optimizer: {name: adam} # As all the others have.
    network: {voxel: 0.03}
