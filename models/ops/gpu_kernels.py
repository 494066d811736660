# mypy: disable-error-code="no-untyped-def"
"""The Triton kernels that `gpu` launches. `ends` has where the first sample or group starts, then where each stops.

Positions are 3×`total`, an axis at a time. Arguments have no types because Triton reads annotations as its own.
"""

import triton
import triton.language as tl

FAR = tl.constexpr(float("inf"))
EMPTY = tl.constexpr(0x7F800000 << 32)
"""The least `_key` of an infinite distance."""


@triton.jit
def _positions(xyz, total, rows, real):
    return tl.load(xyz + rows, real, 0), tl.load(xyz + total + rows, real, 0), tl.load(xyz + 2 * total + rows, real, 0)


@triton.jit
def _square(x, y, z):
    return x * x + y * y + z * z


@triton.jit
def _ranked(gaps, rows):
    """One integer that is largest for the widest gap, and among equal gaps for the first row."""
    return (gaps.to(tl.int32, bitcast=True).to(tl.int64) << 32) + (0x7FFFFFFF - rows)


@triton.jit(do_not_specialize=["total", "most"])
def farthest(xyz, total, ends, gaps, out, most, BLOCK: tl.constexpr):
    """A program for each sample. Its first block of points never leaves the registers; `gaps` serves the rest."""
    sample = tl.program_id(0)
    start = tl.load(ends + sample).to(tl.int32)
    size = tl.load(ends + sample + 1).to(tl.int32) - start
    lanes = tl.arange(0, BLOCK)
    x, y, z = _positions(xyz, total, start + lanes, lanes < size)
    held = tl.where(lanes < size, FAR, -1.0)
    pick = size * 0
    for step in range(tl.minimum(most, size)):
        tl.store(out + sample * most + step, pick)
        at = xyz + start + pick
        px, py, pz = tl.load(at), tl.load(at + total), tl.load(at + 2 * total)
        held = tl.where(lanes == pick, -1.0, tl.minimum(held, _square(x - px, y - py, z - pz)))
        best = _ranked(held, lanes)
        for first in range(BLOCK, size, BLOCK):
            rows = first + lanes
            u, v, w = _positions(xyz, total, start + rows, rows < size)
            own = tl.minimum(tl.load(gaps + start + rows, rows < size, -1.0), _square(u - px, v - py, w - pz))
            own = tl.where(rows == pick, -1.0, own)
            tl.store(gaps + start + rows, own, rows < size)
            best = tl.maximum(best, _ranked(own, rows))
        pick = 0x7FFFFFFF - (tl.max(best, 0) & 0x7FFFFFFF).to(tl.int32)
        tl.debug_barrier()


@triton.jit
def _key(gaps, rows):
    """One integer that orders by distance, which is not negative, and then by row."""
    return (gaps.to(tl.int32, bitcast=True).to(tl.int64) << 32) + rows


@triton.jit
def _empty_best(k, QUERIES: tl.constexpr, PLACES: tl.constexpr):
    """The keys of each query's best k: unsorted, and all distinct. Places beyond k hold one that nothing can beat."""
    places = tl.arange(0, PLACES)[None, :] + tl.zeros((QUERIES, PLACES), tl.int64)
    return tl.where(places < k, places + EMPTY, -1)


@triton.jit
def _merge(gaps, rows, best):
    """Move a tile's least key over each query's worst, until none is better. Most tiles have none to begin with."""
    keys = _key(gaps, rows[None, :])
    least, worst = tl.min(keys, 1), tl.max(best, 1)
    better = (least < worst) & (least < EMPTY)
    while tl.max(better.to(tl.int32), 0) > 0:
        best = tl.where((best == worst[:, None]) & better[:, None], least[:, None], best)
        keys = tl.where(keys == least[:, None], EMPTY, keys)
        least, worst = tl.min(keys, 1), tl.max(best, 1)
        better = (least < worst) & (least < EMPTY)
    return best


@triton.jit
def _store_best(out, k, queries, real, best):
    places = tl.arange(0, best.shape[1])[None, :]
    tl.store(out + queries.to(tl.int64)[:, None] * k + places, best, real[:, None] & (places < k))


@triton.jit(do_not_specialize=["total", "asked", "k"])
def search(
    xyz,
    total,
    ends,
    queries_xyz,
    asked,
    query_ends,
    ranks,
    reach,
    out,
    k,
    BALL: tl.constexpr,
    QUERIES: tl.constexpr,
    BLOCK: tl.constexpr,
    PLACES: tl.constexpr,
):
    """The keys of the k nearest in the query's own sample, or for a ball the k of lowest rank within `reach`."""
    sample = tl.program_id(1)
    start = tl.load(ends + sample).to(tl.int32)
    size = tl.load(ends + sample + 1).to(tl.int32) - start
    own_first = tl.program_id(0) * QUERIES
    query_start = tl.load(query_ends + sample).to(tl.int32)
    query_stop = tl.load(query_ends + sample + 1).to(tl.int32)
    if query_start + own_first < query_stop:
        queries = query_start + own_first + tl.arange(0, QUERIES)
        real = queries < query_stop
        qx, qy, qz = _positions(queries_xyz, asked, queries, real)
        best = _empty_best(k, QUERIES, PLACES)
        tiles = tl.cdiv(size, BLOCK)
        for turn in range(tiles):
            # Where points search among themselves, the rows beside a query's own are the likeliest to be near it.
            first = (own_first // BLOCK + turn) % tiles * BLOCK
            among = first + tl.arange(0, BLOCK)
            x, y, z = _positions(xyz, total, start + among, among < size)
            keys = _square(x[None, :] - qx[:, None], y[None, :] - qy[:, None], z[None, :] - qz[:, None])
            if BALL:
                keys = tl.where(keys <= reach, tl.load(ranks + start + among, among < size, 0)[None, :], FAR)
            keys = tl.where(real[:, None] & (among < size)[None, :], keys, FAR)
            best = _merge(keys, among, best)
        _store_best(out, k, queries, real, best)


@triton.jit(do_not_specialize=["size", "k"])
def search_features(
    features,
    halves,
    size,
    out,
    k,
    WIDTH: tl.constexpr,
    QUERIES: tl.constexpr,
    BLOCK: tl.constexpr,
    PLACES: tl.constexpr,
):
    """Within one sample, by |a|²/2 + |b|²/2 − ab. Three tensor-core products give nearly float32's accuracy."""
    own_first = tl.program_id(0) * QUERIES
    queries, channels = own_first + tl.arange(0, QUERIES), tl.arange(0, WIDTH)
    real = queries < size
    own = tl.load(features + queries.to(tl.int64)[:, None] * WIDTH + channels[None, :], real[:, None], 0)
    best, own_halves = _empty_best(k, QUERIES, PLACES), tl.load(halves + queries, real, FAR)
    tiles = tl.cdiv(size, BLOCK)
    for turn in range(tiles):
        first = (own_first // BLOCK + turn) % tiles * BLOCK
        among = first + tl.arange(0, BLOCK)
        others = tl.load(features + among.to(tl.int64)[None, :] * WIDTH + channels[:, None], among[None, :] < size, 0)
        keys = tl.load(halves + among, among < size, FAR)[None, :] - tl.dot(own, others, input_precision="tf32x3")
        best = _merge(tl.abs(keys + own_halves[:, None]), among, best)
    _store_best(out, k, queries, real, best)


@triton.jit
def group_argmax(values, rows, ends, signs, out, width, MEMBERS: tl.constexpr, CHANNELS: tl.constexpr):
    """A program for each group and run of channels."""
    group = tl.program_id(0).to(tl.int64)
    start = tl.load(ends + group)
    count = (tl.load(ends + group + 1) - start).to(tl.int32)
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    sign = tl.load(signs + channels, channels < width, 0).to(tl.float32)
    peaks, places = tl.full((MEMBERS, CHANNELS), -FAR, tl.float32), tl.full((MEMBERS, CHANNELS), 0, tl.int32)
    for first in range(0, count, MEMBERS):
        members = first + tl.arange(0, MEMBERS)
        row = tl.load(rows + start + members, members < count, 0)
        real = (members < count)[:, None] & (channels < width)[None, :]
        own = tl.load(values + row[:, None] * width + channels[None, :], real, 0).to(tl.float32) * sign[None, :]
        higher = real & (own > peaks)
        peaks, places = tl.where(higher, own, peaks), tl.where(higher, members[:, None], places)
    place = tl.min(tl.where(peaks == tl.max(peaks, 0)[None, :], places, count - 1), 0)
    tl.store(out + group * width + channels, tl.load(rows + start + place), channels < width)
