# Why a feature may be over three times its floor. A row that is, and is not listed here, fails the table.
JSON:
  features: ["info dataset, first time", info item, "console: thumbnail", "console: open item"]
  text: A record is 1 MB for each 1,200 views, and parsing is slower than reading. A dataset's listing is then remembered.
HDF5:
  features: [info chunks, compose, train pointnet2]
  text: h5py takes milliseconds to open and check each item's file, and holds half a megabyte while it is open.
placing:
  features: [compose few items]
  text: Every object is read, turned and placed clear of the others, where the floor only writes.
sorting:
  features: [chunk one item, chunk many items, chunk one more item, run]
  text: Every point is unpacked, moved, sorted by height and made six floats. One item is one process's work.
voxels:
  features: [export cloud, "console: fused cloud", segment pointnet2]
  text: Every point is sorted into its voxel and averaged there, on one core.
Poisson:
  features: [export mesh]
  text: The views are fused, and then Open3D fits a surface on one thread, since on several it differs from run to run.
twins:
  features: [check many items]
  text: >-
    With only 16 views an item, the search for one product under two codes reads every view again, and one item in
    16 has a near twin that must be turned to fit.
small files:
  features: [check one item, import folder]
  text: A view is three small files, each of which costs Python more to open than to hash. An import checks its copy.
deflate:
  features: [export archive, import archive]
  text: Deflate halves the archive, at about 300 MB/s a core with ISA-L, and every view's checksum is verified.
text:
  features: [import ASCII]
  text: Decimal text is parsed, and numba's kernel for that is loaded in each process.
drawing:
  features: [export yolo, export coco, export bop]
  text: >-
    The floor only reads and writes. Views are cut out, and each scene is drawn, lit and given a camera's flaws. BOP
    also needs a Poisson surface for each item.
PNG:
  features: [info scene, "console: open scene", "console: save scene"]
  text: A PNG is packed and unpacked on one core, far more slowly than it is read.
every point:
  features: [info cloud, "console: paint", "segment spotter, frame", "segment spotter, cloud", spotter.find]
  text: Several NumPy passes over all the points, on one core. A cloud's camera must also be found.
GrabCut:
  features: ["console: box a thing"]
  text: OpenCV's GrabCut learns the colours inside the box and outside it.
set-up:
  features: [train spotter, benchmark, demo]
  text: >-
    The job is made so small that only its fixed costs are left: exporting and quantising spotter's networks, a second
    process with torch, the demo's captures, and the reports.
