import pytest
import torch

from minimarket.models.losses import Loss
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.recipe import read_recipe
from minimarket.pipeline.points.team import Team
from tests.models.clouds import batch_of, jars


@pytest.mark.parametrize("name", ["sgd", "adam"])
@pytest.mark.parametrize("clip", [0.01, 1e6])
def test_a_step_is_torchs_after_clipping_the_gradient(name, clip):
    settings = {"precision": "float32", "optimizer": {"name": name, "clip": clip}, "network": {"centres": [8, 4, 3, 2]}}
    recipe, batch = read_recipe("pointnet2", settings, None), batch_of(jars(30))
    ours, plain = (Learner(recipe, Team(torch.device("cpu"))) for _ in range(2))
    plain.network.load_state_dict(ours.network.state_dict())
    torch.manual_seed(0)
    ours.learn(batch, recipe.optimizer.rate)
    torch.manual_seed(0)
    Loss(**recipe.loss.model_dump())(plain.network(batch), batch.labels).backward()
    assert 0.01 < torch.nn.utils.clip_grad_norm_(plain.network.parameters(), clip) < 1e6
    plain.optimizer.step()
    torch.testing.assert_close(*(own.optimizer.state_dict()["state"] for own in (ours, plain)), atol=1e-7, rtol=1e-4)
