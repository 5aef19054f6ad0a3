"""A task that takes memory, for many agents at once in NumPy."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from unbraid._checks import check_count

_ENTRANCE, _HALL, _DOORS, _OPENED = range(4)


class Corridor(VecEnv):
    """A sign at the entrance names the door that hides a reward, at the end of a corridor.

    The agent walks on by itself, past signs that name doors at random. At the end its action picks
    a door. Then all doors open, and it sees where the reward was. It gets 1 for the right door, so
    a guess returns ``1 / doors``. An observation has the kind of place and the door that is shown
    there, each one-hot.

    Parameters
    ----------
    n_envs : int
        The agents that walk side by side.
    length : int
        The signs between the entrance and the doors.
    doors : int
    seed : int, optional

    Examples
    --------
    >>> task = Corridor(2, length=3, doors=4, seed=0)
    >>> signs = task.reset()[:, 4:].argmax(axis=1)
    >>> sum(task.step(signs)[1] for _ in range(6)).tolist()
    [1.0, 1.0]
    """

    render_mode = None

    def __init__(
        self, n_envs: int = 64, length: int = 17, doors: int = 4, seed: int | None = None
    ) -> None:
        self._doors, self._rng = check_count("doors", doors, 2), np.random.default_rng(seed)
        self._places = [_ENTRANCE, *[_HALL] * check_count("length", length, 0), _DOORS, _OPENED]
        seen = spaces.Box(0, 1, (_OPENED + 1 + doors,), np.float32)
        super().__init__(check_count("n_envs", n_envs), seen, spaces.Discrete(doors))

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
            self._reset_seeds()
        self._at, self._right = 0, self._rng.integers(self._doors, size=self.num_envs)
        return self._view()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        place, self._at = self._places[self._at], self._at + 1
        rewards = ((self._actions == self._right) & (place == _DOORS)).astype(np.float32)
        ends = np.full(self.num_envs, place == _OPENED)
        if place != _OPENED:
            self._returns = rewards
            return self._view(), rewards, ends, [{} for _ in ends]
        infos = [{"episode": {"r": one, "l": self._at}} for one in self._returns.tolist()]
        return self.reset(), rewards, ends, infos

    def _view(self) -> np.ndarray:
        view, place = (
            np.zeros((self.num_envs, _OPENED + 1 + self._doors), np.float32),
            self._places[self._at],
        )
        shown = self._rng.integers(self._doors, size=len(view)) if place == _HALL else self._right
        view[:, place], view[np.arange(len(view)), _OPENED + 1 + shown] = 1, place != _DOORS
        return view

    # What else Stable-Baselines3 asks of several environments, of which this is one object.
    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **more: Any
    ) -> list[Any]:
        return [method(*args, **more) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
