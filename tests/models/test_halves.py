"""The CPU's kernels, given bfloat16."""

import pytest
import torch

from minimarket.models import ops
from minimarket.models.layers import Head, Norm


@pytest.mark.parametrize("case", ["norm", "pooled norm", "dropout"])
def test_a_kernel_on_16_bits_rounds_only_its_results(case):
    values, table = (3 + torch.randn(300, 40)).bfloat16(), ops.Groups.of_table(torch.arange(300).view(-1, 6))
    layer = Head(width=40, classes=2) if case == "dropout" else Norm(40, slope=0.2)

    def results(given):
        torch.manual_seed(1)
        given.requires_grad_()
        out = layer(given, pool=table) if case == "pooled norm" else layer(given)
        passed = torch.randn(out.shape).bfloat16().to(out.dtype)
        return out, *torch.autograd.grad(out, [given, *layer.parameters()], passed)

    expected, narrow = results(values.float()), results(values)
    assert narrow[1].dtype == torch.bfloat16
    for got, wanted in zip(narrow, expected, strict=True):
        torch.testing.assert_close(got.float(), wanted, rtol=2**-7 if case == "pooled norm" else 2**-8, atol=1e-3)


def test_16_bits_keep_what_is_not_a_number():
    values = torch.tensor([[torch.nan, torch.inf, -torch.inf, 0]]).bfloat16()
    with torch.no_grad():
        torch.testing.assert_close(Norm(4, slope=1).eval()(values), values, equal_nan=True)
