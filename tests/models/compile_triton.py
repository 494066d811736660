"""Compile the Triton kernels, as the operators launch them, for GPUs that need not be here.

python -m tests.models.compile_triton 80 90
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from minimarket.models.ops import Points, gpu

SHARED_BYTES = 99 * 1024
"""The least that any GPU from Ampere on gives a program."""


def compile_for(generation, kernel, grid, *arguments, **settings):
    options = {name: settings.pop(name) for name in ("num_warps", "num_stages") if name in settings}
    types = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
    source = ASTSource(kernel, types | dict.fromkeys(settings, "constexpr"), settings)
    built = triton.compile(source, GPUTarget("cuda", generation, 32), options)
    assert built.asm["cubin"] and built.metadata.shared <= SHARED_BYTES
    print(f"sm_{generation} {kernel.__name__}")


def main(*generations):
    points, rows = Points(torch.rand(9000, 3), (9000,)), torch.arange(9000)
    for generation in map(int, generations):
        gpu._launch = lambda *call, generation=generation, **settings: compile_for(generation, *call, **settings)
        gpu.farthest(points, [16])
        gpu.nearest(points, points, 3)
        gpu.ball(points, [rows], points, 0.01, 32)
        gpu.nearest_features(torch.rand(40, 64), 20)
        gpu.group_argmax(torch.rand(9000, 64).bfloat16(), rows, rows[::30], torch.ones(64))


if __name__ == "__main__":
    main(*sys.argv[1:])
