# Why a feature may be over three times its floor. A row that is, and is not listed here, fails the table.
# Each reason is what a profile of that feature showed.
JSON:
  features: ["console: thumbnail", "console: open item"]
  text: A record is 1 MB for each 1,200 views. Opening an item builds every view's matrices; a thumbnail skims them.
HDF5:
  features: ["info chunks, first time", compose]
  text: >-
    h5py takes 3 to 6 ms to open and check each item's file, on one core. `info` then remembers what it found, and
    `compose` goes on to write.
gaps:
  features: [compose few items]
  text: Padding is left unwritten, which halves the bytes but sends them to the disk in small pieces.
cutting:
  features: [chunk one item, chunk many items]
  text: >-
    Reading, moving and sorting the points take three fifths of the processor's time, and h5py most of the rest. Each
    item's file then waits for the disk, which counts where items are small.
stat:
  features: [chunk one more item]
  text: Half is finding that the other 79 have not changed, by asking for the size and time of 95,000 files in Python.
voxels:
  features: [export cloud, "console: fused cloud"]
  text: Every point is unpacked, moved, given its voxel and added up there, a NumPy pass for each column.
Poisson:
  features: [export mesh]
  text: Three quarters of it is Open3D fitting a surface on one thread, since on several it differs from run to run.
twins:
  features: [check many items]
  text: >-
    One item in nine here has a near twin, which takes 0.2 s of neighbour searches to turn and compare. The rest is
    mostly reading 16 views of each item again for its size and colours. Neither grows with an item's views.
small files:
  features: [import folder]
  text: A view is three small files, and each is opened, hashed, written and then flushed to the disk on its own.
deflate:
  features: [export archive, import archive]
  text: >-
    Deflate, with ISA-L, is half of an export and a third of an import. The rest is zipfile's and the disk's work for
    each small file, and the checksums.
text:
  features: [import ASCII]
  text: Decimal text is parsed by a numba kernel, which each process loads. Every file is then flushed to the disk.
drawing:
  features: [export yolo, export coco, export bop]
  text: >-
    The floor only reads and writes. Drawing the scenes is two thirds of the work, and cutting out views and making up
    products the rest. It is done on threads, which keep 1.5 cores busy. BOP adds a Poisson surface for each item.
PNG:
  features: [info scene, "console: open scene", "console: save scene"]
  text: The colour PNG is packed or unpacked on one core, far more slowly than it is read. The depth has the other.
every point:
  features: [info cloud, "segment spotter, frame", "segment spotter, cloud"]
  text: >-
    Ten million points are unpacked and passed over several times. For `segment` they are also written and drawn, and
    a cloud is first photographed from the camera that is found for it.
outlines:
  features: ["console: paint", "console: box a thing"]
  text: Every thing's outline is traced again over the whole picture after an edit. A box also runs OpenCV's GrabCut.
imports:
  features: [train pointnet2, run, benchmark, demo]
  text: >-
    Four steps take less time than the imports, which go well beyond the floor's: torch's optimiser loads its compiler.
    `run` also chunks every item, `benchmark` starts a second process with torch, and `demo` renders its captures.
set-up:
  features: [train spotter]
  text: >-
    The recipe is so small that fixed costs are half of it: imports, and exporting and quantising the networks, which
    ONNX Runtime does a channel at a time in Python.
