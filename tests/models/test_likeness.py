import pytest
import torch

from minimarket.models.spotter.likeness import Likeness


def around(looks, count):
    return (looks[:, None] + 0.1 * torch.randn(len(looks), count, looks.shape[1])).flatten(0, 1)


@pytest.mark.parametrize("count", [3, 150])
def test_every_side_of_an_item_is_like_it_and_a_stranger_that_resembles_one_is_not(count):
    sides = torch.randn(2, 4, 48)
    strangers = torch.cat([torch.randn(5, 48), sides[0, :1] + 0.5 * torch.randn(1, 48)])
    kinds, whose = torch.cat([*sides, strangers]), torch.tensor([0] * 4 + [1] * 4 + [2] * 6)
    looks, items = around(kinds, count), whose.repeat_interleave(count)
    centred = looks - looks.mean(0)
    likeness = Likeness(centred, centred.T @ centred, items, 2)
    likeness.remember(centred, items)
    alike = likeness(around(kinds, 1) - looks.mean(0))
    assert ((alike > 0) & (alike == alike.amax(1, keepdim=True))).tolist() == [
        [item == 0, item == 1] for item in whose.tolist()
    ]
