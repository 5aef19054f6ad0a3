import numpy as np
import pytest
import torch

from unbraid import InputError

baselines = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor  # noqa: E402

from unbraid.rl import Corridor, PredictiveA2C, RecurrentPredictiveA2C  # noqa: E402
from unbraid.rl._agents import Auxiliary  # noqa: E402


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
    episodes = torch.tensor([0, 0, 1, 1, 1, 2, 2, 2, 2, 3])
    features, auxiliary = torch.eye(4)[episodes], Auxiliary(4, 5, ahead=4)
    batch = auxiliary.episodes(features, starts, features)
    assert batch.lengths.tolist() == [2, 3, 4, 1]
    assert batch.z.argmax(2).tolist() == [[number] * 4 for number in range(4)]
    ((delta, ahead),) = auxiliary.predictor.contrasts(batch, 99, np.random.default_rng(0))
    assert delta.z_tilde.argmax(1).tolist() == [0, 1, 1, 1, 2, 2, 2, 2, 2, 2]
    assert ahead.tolist() == [1, 1, 2, 1, 1, 2, 3, 1, 2, 1]


def test_a_policy_with_no_encoder_to_train_is_refused():
    with pytest.raises(InputError, match="must have weights"):
        PredictiveA2C("MlpPolicy", "CartPole-v1")


def recurrent(weight, env="CartPole-v1", steps=40):
    env = make_vec_env(env, 2, seed=0) if isinstance(env, str) else env
    options = {"seed": 0, "device": "cpu", "max_grad_norm": 1e9}
    return RecurrentPredictiveA2C("MlpLstmPolicy", env, weight=weight, **options).learn(steps)


def test_the_auxiliary_loss_trains_the_actors_own_state(tmp_path):
    plain, agent = recurrent(0).policy.state_dict(), recurrent(100)
    for name, tensor in agent.policy.state_dict().items():
        assert torch.allclose(tensor, plain[name], atol=1e-6) != ("lstm_actor" in name), name
    agent.save(tmp_path / "agent")
    loaded = RecurrentPredictiveA2C.load(tmp_path / "agent", device="cpu")
    seen = np.random.default_rng(0).normal(size=(5, 4))
    for one, other in zip(
        *(a.predict(seen, deterministic=True) for a in (agent, loaded)), strict=True
    ):
        np.testing.assert_array_equal(one, other)


def test_the_lstm_gives_what_the_librarys_steps_give():
    policy = recurrent(0).policy
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(3 * 12, 4, generator=generator)
    states = tuple(torch.randn(2, 1, 3, 64, generator=generator))
    starts = (torch.rand(3 * 12, generator=generator) < 0.15).float()
    given = features, states, starts, policy.lstm_actor
    assert starts.sum() > 2
    torch.testing.assert_close(
        policy._process_sequence(*given), type(policy)._process_sequence(*given)
    )


@pytest.mark.parametrize(("remembered", "expected"), [(0, 1), (3, 0.25), (4, 0.25)])
def test_only_the_first_sign_of_the_corridor_tells_the_door(remembered, expected):
    task = Corridor(4000, length=3, doors=4, seed=0)
    views = [task.reset()]
    for _ in range(6):
        view, _, ends, infos = task.step(views[min(remembered, len(views) - 1)][:, 4:].argmax(1))
        views.append(view)
    assert ends.all()
    assert np.mean([info["episode"]["r"] for info in infos]) == pytest.approx(expected, abs=0.03)
