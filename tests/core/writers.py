"""Clouds as other programs write them, after the headers in those programs' sources."""

import struct

import lzf
import numpy as np

from minimarket.core.cloud import Cloud

PCL_CAMERA = [f"{name}{axis}" for name in ("view_p", "x_axis", "y_axis", "z_axis") for axis in "xyz"]
PCL_CAMERA += ["focal", "scalex", "scaley", "centerx", "centery", "viewportx", "viewporty", "k1", "k2"]
VIEWER = "comment pointcloud saved from Realsense Viewer"
_PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "i4": "int", "u4": "uint"}


def rounded(cloud):
    """On quarter millimetres, which every kind of file here holds exactly."""
    return Cloud(np.rint(cloud.points * 4000).astype(np.float32) / 4 * 0.001, cloud.colors, grid=cloud.grid)


def xyz(cloud, kind="f4", millimetres=False):
    points = np.rint(cloud.points * 4000) / 4 if millimetres else cloud.points
    return dict(zip("xyz", points.astype(kind).T, strict=True))


def rgb(cloud, prefix="", kind="u1", times=1):
    values = (cloud.colors.astype(float) * times).astype(kind)
    return {prefix + name: column for name, column in zip(("red", "green", "blue"), values.T, strict=True)}


def word(cloud, alpha=0):
    return (cloud.colors.astype(np.uint32) @ (2**16, 2**8, 1) + (alpha << 24)).astype(np.uint32)


def filler(cloud, *names, kind="f4", value=1):
    return {name: np.full(len(cloud), value, kind) for name in names}


def body(fields, order):
    if order != "text":
        return np.rec.fromarrays(
            list(fields.values()), [("", order + _kind(each)) for each in fields.values()]
        ).tobytes()
    return "".join(" ".join(map(str, row)) + "\n" for row in zip(*fields.values(), strict=True)).encode()


def _kind(column):
    return column.dtype.str[1:]


def pcd(fields, data="binary", grid=None):
    count, columns = len(fields["x"]), fields.values()
    height, width = grid or (1, count)
    header = (
        f"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS {' '.join(n.rstrip('12') for n in fields)}\n"
        f"SIZE {' '.join(_kind(each)[1] for each in columns)}\nTYPE {' '.join(_kind(c)[0].upper() for c in columns)}\n"
        f"COUNT{' 1' * len(fields)}\nWIDTH {width}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\n"
        f"DATA {data}\n"
    ).encode()
    if data != "binary_compressed":
        return header + body(fields, "text" if data == "ascii" else "<")
    packed = lzf.compress(plain := b"".join(each.tobytes() for each in columns), 2 * len(plain))
    return header + struct.pack("<II", len(packed), len(plain)) + packed


def element(name, fields):
    lines = [f"property {_PLY_TYPES[_kind(column)]} {key}" for key, column in fields.items()]
    return "\n".join([f"element {name} {len(next(iter(fields.values())))}", *lines])


def ply(lines, data, order="<", end="\n"):
    encoding = {"<": "binary_little_endian", ">": "binary_big_endian", "text": "ascii"}[order]
    header = "\n".join(["ply", f"format {encoding} 1.0", *lines, "end_header\n"]).encode()
    return header.replace(b"\n", end.encode()) + (data.replace(b"\n", end.encode()) if order == "text" else data)


def plain_ply(fields, order="<", remarks=(), end="\n", faces=False):
    """With `faces`, a triangle and a square follow the points."""
    lines, data = [*remarks, element("vertex", fields)], body(fields, order)
    if faces:
        lines += ["element face 2", "property list uchar int vertex_indices"]
        data += b"3 0 1 2\n4 0 1 2 3\n" if order == "text" else struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)
    return ply(lines, data, order, end)


def camera(cloud):
    height, width = cloud.grid or (1, len(cloud))
    sizes = {"viewportx": np.array([width], "i4"), "viewporty": np.array([height], "i4")}
    return dict.fromkeys(PCL_CAMERA, np.zeros(1, "f4")) | sizes


def pcl_ply(cloud, order):
    fields = xyz(cloud) | rgb(cloud)
    lines = ["comment PCL generated", element("vertex", fields), "element face 0", element("camera", camera(cloud))]
    return ply(lines, body(fields, order) + body(camera(cloud), order), order)


def meshlab_with_camera(cloud, order):
    fields = xyz(cloud, "f8") | rgb(cloud) | filler(cloud, "alpha", kind="u1") | filler(cloud, "quality")
    lines = ["comment VCGLIB generated", element("camera", camera(cloud)), element("vertex", fields)]
    lines += ["element face 0", "property list uchar int vertex_indices"]
    return ply(lines, body(camera(cloud), order) + body(fields, order), order)


def viewer(cloud, order="<", end="\n", flip=True):
    """As text, some versions put a point's place, normal and colour on a line each."""
    place = xyz(Cloud(cloud.points * (1, -1, -1)) if flip else cloud)
    parts = place, filler(cloud, "nx", "ny", "nz"), rgb(cloud)
    data = plain_ply(parts[0] | parts[1] | parts[2], "<", [VIEWER], end, faces=True)
    if order == "text":
        rows = zip(*(body(part, "text").splitlines() for part in parts), strict=True)
        text = b"".join(line + b" \n" for row in rows for line in row)
        data = ply([VIEWER, element("vertex", parts[0] | parts[1] | parts[2])], text, "text", end)
    return data.replace(b"property float ", b"property float32 ")


def with_holes(cloud, value):
    """Two holes after each point."""
    points = np.full((len(cloud), 3, 3), value, np.float32)
    points[:, 0] = cloud.points
    return Cloud(points.reshape(-1, 3), cloud.colors.repeat(3, axis=0))


def clean(cloud, **options):
    return pcd(xyz(cloud, **options) | {"rgb": word(cloud).view("f4")}, grid=cloud.grid)


def _cloudcompare(c, order):
    scalars = filler(c, "scalar_Intensity", "scalar_Coord._Z", "scalar_Z") | filler(c, "scalar_C2C", value=np.nan)
    remarks = ["comment Created by CloudCompare v2.13 by Zoë", "obj_info Generated by CloudCompare!"]
    return plain_ply(xyz(c, "f8") | rgb(c) | filler(c, "nx", "ny", "nz") | scalars, order, remarks)


KINDS = {
    "PCL text.pcd": lambda c: pcd(xyz(c) | {"rgb": word(c, 255)}, "ascii"),
    "PCL old text.pcd": lambda c: pcd(xyz(c) | {"rgb": word(c).view("f4")}, "ascii"),
    "PCL padded.pcd": lambda c: pcd(xyz(c) | filler(c, "_1") | {"rgba": word(c, 255)} | filler(c, "_2")) + bytes(900),
    "PCL compressed.pcd": lambda c: pcd(xyz(c) | {"rgb": word(c, 255).view("f4")}, "binary_compressed"),
    "PCL binary.ply": lambda c: pcl_ply(c, "<"),
    "PCL as text.ply": lambda c: pcl_ply(c, "text"),
    "CloudCompare.pcd": lambda c: pcd(filler(c, "Intensity") | {"rgb": word(c).view("f4")} | xyz(c) | filler(c, "Z")),
    "CloudCompare binary.ply": lambda c: _cloudcompare(c, "<"),
    "CloudCompare text.ply": lambda c: _cloudcompare(c, "text"),
    "MeshLab mesh.ply": lambda c: plain_ply(xyz(c) | rgb(c) | filler(c, "alpha", kind="u1"), faces=True),
    "MeshLab binary.ply": lambda c: meshlab_with_camera(c, "<"),
    "MeshLab text.ply": lambda c: meshlab_with_camera(c, "text"),
    "old Viewer on Windows.ply": lambda c: viewer(c, end="\r\n", flip=False),
    "old Viewer text.ply": lambda c: viewer(c, "text", flip=False),
    "big-endian.ply": lambda c: plain_ply(xyz(c) | rgb(c, kind="u2", times=257), ">"),
    "colours to one.ply": lambda c: plain_ply(xyz(c) | rgb(c, kind="f4", times=1 / 255)),
    "diffuse colours.ply": lambda c: plain_ply(xyz(c) | rgb(c, "diffuse_"), "text", faces=True),
    "packed colours.ply": lambda c: plain_ply(xyz(c) | {"rgb": word(c).view("f4")}, ">"),
    "Notepad.ply": lambda c: b"\xef\xbb\xbf" + plain_ply(xyz(c) | rgb(c), "text", end="\r\n") + b"\r\n",
    "from Notepad.pcd": lambda c: b"\xef\xbb\xbf" + pcd(xyz(c) | {"rgb": word(c)}, "ascii").replace(b"\n", b"\r\n"),
    "millimetres.pcd": lambda c: clean(c, millimetres=True),
    "in millimetres.ply": lambda c: plain_ply(xyz(c, millimetres=True) | rgb(c)),
    "NaN points.pcd": lambda c: pcd(xyz(holed := with_holes(c, np.nan)) | {"rgb": word(holed)}, "ascii"),
    "zero points.pcd": lambda c: clean(with_holes(c, 0), millimetres=True),
    "largest float.pcd": lambda c: clean(
        Cloud(np.vstack([c.points, [[3e38] * 3]]), np.vstack([c.colors, c.colors[:1]]))
    ),
    "UPPER CASE é.PCD": clean,
    "UPPER CASE too.PLY": lambda c: plain_ply(xyz(c) | rgb(c)),
}
"""Each gives back the cloud that it was handed."""
