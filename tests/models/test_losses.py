import pytest
import torch
from torch.nn import functional

from minimarket.models.batch import Prediction
from minimarket.models.losses import Loss

LABELS = torch.tensor([0] * 5 + [1] * 45)


def test_each_term_matches_its_formula():
    logits = torch.randn(50, 2)
    prediction, chances = Prediction(logits), logits.softmax(dim=1)
    right = chances[torch.arange(50), LABELS]
    focal = (-((1 - right) ** 2) * right.log()).mean()
    weighted = functional.cross_entropy(logits, LABELS, weight=torch.tensor([1 / 5, 1 / 45]))
    overlaps = [(2 * chances[c == LABELS, c].sum() + 1) / (chances[:, c].sum() + n + 1) for c, n in enumerate([5, 45])]
    dice = 1 - sum(overlaps) / 2
    torch.testing.assert_close(Loss(2, dice=False)(prediction, LABELS), focal)
    torch.testing.assert_close(Loss(0, dice=False, weighted=True)(prediction, LABELS), weighted)
    torch.testing.assert_close(Loss(None)(prediction, LABELS), dice)
    everything = Loss(2, cross_entropy=True, weighted=True)(Prediction(logits, penalty=0.25), LABELS)
    torch.testing.assert_close(everything, focal + dice + weighted + 0.25)


def test_dice_alone_trains():
    logits = torch.zeros(50, 2, requires_grad=True)
    Loss(None)(Prediction(logits), LABELS).backward()
    assert torch.equal(logits.grad.argmin(dim=1), LABELS)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_certainty_and_an_absent_class_leave_the_gradient_finite(gamma):
    logits = torch.tensor([[-200.0, 200], [200, -200]], requires_grad=True)
    loss = Loss(gamma, weighted=True)(Prediction(logits), torch.tensor([1, 1]))
    loss.backward()
    assert loss.isfinite() and logits.grad.isfinite().all()


def test_only_the_rows_that_were_scored_count():
    logits, rows = torch.randn(3, 2), torch.tensor([40, 2, 7])
    assert Loss()(Prediction(logits, rows=rows), LABELS) == Loss()(Prediction(logits), torch.tensor([1, 0, 1]))


def test_a_loss_with_no_term_is_refused():
    with pytest.raises(ValueError, match="no term"):
        Loss(None, dice=False)
