# The MiniMarket paper's rig, simulated: this is `--rig sim`. Copy it to try another layout.
# The paper gives the cameras, steps and levels. The placements are ours, and take an item 350 mm tall.

plan:
  steps: 50
  levels: [0.3, 0.6, 1.0]

# A placement is seen from the middle of the table top, in degrees and metres.
# `aim` is the height on the table's axis that the camera faces.
cameras:
  - {name: low, driver: sim, model: D435, serial: sim-1, placement: {azimuth: 0, elevation: 18, distance: 0.62, aim: 0.165}}
  - {name: front, driver: sim, model: D415, serial: sim-2, placement: {azimuth: 137, elevation: 24, distance: 0.70, aim: 0.16}}
  - {name: side, driver: sim, model: D435, serial: sim-3, placement: {azimuth: 275, elevation: 31, distance: 0.64, aim: 0.165}}
  - {name: middle, driver: sim, model: D435, serial: sim-4, placement: {azimuth: 52, elevation: 39, distance: 0.64, aim: 0.165}}
  - {name: raised, driver: sim, model: D415, serial: sim-5, placement: {azimuth: 190, elevation: 47, distance: 0.78, aim: 0.16}}
  - {name: high, driver: sim, model: D435, serial: sim-6, placement: {azimuth: 327, elevation: 56, distance: 0.64, aim: 0.175}}
  - {name: steep, driver: sim, model: D435, serial: sim-7, placement: {azimuth: 105, elevation: 67, distance: 0.64, aim: 0.17}}
  - {name: top, driver: sim, model: D435, serial: sim-8, placement: {azimuth: 242, elevation: 80, distance: 0.64, aim: 0.12}}

table:
  driver: sim
  radius: 0.17
  settle: 0.2

light:
  driver: sim
