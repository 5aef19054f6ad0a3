"""The start of the fast encoder for frames, which has no linear solution to begin from."""

from dataclasses import dataclass, replace

from unbraid._ranks import from_first_rank
from unbraid.ica.critic import Critic
from unbraid.ica.solvers.exact.close_pairs import ExactObjective
from unbraid.ica.solvers.session import Session
from unbraid.nn import KeypointEncoder
from unbraid.stats import axes, moments
from unbraid.training import Stage


@dataclass(frozen=True)
class Keypoints:
    """The constants were chosen on planted sprites and on KITTI's masks."""

    many_frames: int = (
        50_000  # pairs, from which the encoder is larger, has a top, and is pretrained
    )
    readout_penalty: float = 0.3  # with fewer; it keeps an output to rows, columns or appearance
    # Without these, the network settles on what is easy to see, such as the line of an object but
    # not which way it points.
    extra_outputs: int = 14
    shares: tuple[float, float] = 0.3, 0.12  # of all steps: with the extra outputs, and without
    learning_rate: float = 5e-3

    def start(
        self, session: Session[ExactObjective], encoder: KeypointEncoder, steps: int
    ) -> Critic:
        objective, count = session.objective, session.settings.n_components

        def new_critic(width: int) -> Critic:
            critic = session.new_critic([encoder], width)
            session.tune_criterion(critic, "start")
            return critic

        if encoder.top is None:
            if self.readout_penalty:
                encoder.start_unmixed()
            critic, objective.readout_penalty = new_critic(count), self.readout_penalty
            return critic

        def pretrained(width: int, share: float) -> Critic:
            critic, every = new_critic(width), 2 * session.check_every
            stage = Stage(
                "pretraining", int(share * steps), self.learning_rate, every, cool_down=0.3
            )
            stage = replace(stage, tolerance=objective.remedies.tolerance, patience=4 * every)
            session.run(stage, critic, critic, objective.losses(critic, tempered=False))
            return critic

        encoder.widen(count + self.extra_outputs, session.generator)
        wide = pretrained(count + self.extra_outputs, self.shares[0])
        slowest, head = moments.slow_directions(*objective.halves(wide)), wide.head(0).weight
        encoder.follow_with(head.T @ head.new_tensor(slowest[:, :count].copy()))
        return pretrained(count, self.shares[1])


def keeps_its_axes(objective: ExactObjective, critic: Critic) -> bool:
    """Whether to skip ICA for a keypoint encoder. ICA needs independent steps. Those of most real
    video are not, and it would only blend factors that are each a position or an appearance."""
    if objective.readout_penalty:
        dependence = axes.step_dependence(*objective.halves(critic))
        if from_first_rank(dependence <= axes.DEPENDENT):
            objective.readout_penalty = 0.0
    return objective.readout_penalty > 0
