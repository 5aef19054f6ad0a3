"""CPC as an auxiliary loss for Stable-Baselines3's agents. Needs ``pip install 'unbraid[rl]'``."""

try:
    from unbraid.rl._agents import PredictiveA2C, RecurrentPredictiveA2C
    from unbraid.rl._corridor import Corridor
except ImportError as error:
    raise ImportError(f"unbraid.rl needs {error.name}: pip install 'unbraid[rl]'") from error

__all__ = ["Corridor", "PredictiveA2C", "RecurrentPredictiveA2C"]
