import numpy as np
import pytest
import torch

from unbraid import InputError

baselines = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor  # noqa: E402

from unbraid.rl import Auxiliary, PredictiveA2C  # noqa: E402


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layer = torch.nn.Linear(4, 8)

    def forward(self, observations):
        return self.layer(observations)


def trained(kind, **options):
    policy = {"features_extractor_class": Encoder}
    env = make_vec_env("CartPole-v1", 2, seed=0)
    return kind(
        "MlpPolicy", env, n_steps=16, seed=0, policy_kwargs=policy, device="cpu", **options
    ).learn(32)


def test_only_the_shared_encoder_feels_the_auxiliary_loss(tmp_path):
    plain = trained(baselines.A2C, max_grad_norm=1e9).policy.state_dict()
    for weight in (0, 100):
        agent = trained(PredictiveA2C, weight=weight, max_grad_norm=1e9)
        for name, tensor in agent.policy.state_dict().items():
            is_same = torch.allclose(tensor, plain[name], atol=1e-5)
            assert is_same == (not weight or "features_extractor" not in name), name
    agent.save(tmp_path / "agent")
    loaded = PredictiveA2C.load(tmp_path / "agent", device="cpu")
    assert loaded.weight == 100
    assert torch.equal(
        loaded.auxiliary.predictor.maps.weight, agent.auxiliary.predictor.maps.weight
    )


def test_neither_a_prediction_nor_a_context_crosses_an_episodes_end():
    starts = np.array([[0, 1], [0, 0], [1, 0], [0, 0], [0, 1]])
    episodes = torch.tensor([0, 2, 0, 2, 1, 2, 1, 2, 1, 3])
    features, auxiliary = torch.eye(4)[episodes], Auxiliary(4, 5, ahead=4)
    batch = auxiliary.episodes(features, starts)
    assert batch.lengths.tolist() == [2, 3, 4, 1]
    assert batch.z.argmax(2).tolist() == [[number] * 4 for number in range(4)]
    ((delta, ahead),) = auxiliary.predictor.contrasts(batch, 99, np.random.default_rng(0))
    assert delta.z_tilde.argmax(1).tolist() == [0, 1, 1, 1, 2, 2, 2, 2, 2, 2]
    assert ahead.tolist() == [1, 1, 2, 1, 1, 2, 3, 1, 2, 1]


def test_a_policy_with_no_encoder_to_train_is_refused():
    with pytest.raises(InputError, match="must have weights"):
        PredictiveA2C("MlpPolicy", "CartPole-v1")
