"""The paper's losses, which its recipes sum."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from minimarket.models.batch import Prediction


@dataclass(frozen=True)
class Loss:
    focal: float | None = 1.0
    """The focal loss's γ, or None for no focal term."""
    dice: bool = True
    cross_entropy: bool = False
    weighted: bool = False
    """Weigh classes by inverse frequency in the batch: in the cross-entropy if it is on, else in the focal term."""

    def __post_init__(self) -> None:
        if self.focal is None and not self.dice and not self.cross_entropy:
            raise ValueError("The loss has no term. Turn on focal, dice or cross_entropy.")

    def __call__(self, prediction: Prediction, labels: Tensor) -> Tensor:
        # Classes come first, so that every sum runs along a long contiguous row.
        log_chances = prediction.logits.float().T.contiguous().log_softmax(dim=0)
        truth = functional.one_hot(prediction.truth(labels), len(log_chances)).T.contiguous().float()
        surprise = -(log_chances * truth).sum(dim=0)
        counts = truth.sum(dim=1)

        def mean(losses: Tensor, weighted: bool) -> Tensor:
            if not weighted:
                return losses.mean()
            return ((truth * losses).sum(dim=1) / counts.clamp(min=1)).sum() / counts.count_nonzero()

        total = surprise.new_zeros(()) + prediction.penalty
        if self.focal is not None:
            doubt = (-(-surprise).expm1()).clamp(min=1e-12)  # At zero, a γ below 1 has no finite gradient.
            total = total + mean(doubt**self.focal * surprise, self.weighted and not self.cross_entropy)
        if self.cross_entropy:
            total = total + mean(surprise, self.weighted)
        if self.dice:
            chances = log_chances.exp()
            total = total + 1 - ((2 * (chances * truth).sum(dim=1) + 1) / (chances.sum(dim=1) + counts + 1)).mean()
        return total
