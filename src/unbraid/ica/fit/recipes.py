"""The stages of each kind of fit, in their order. docs/background/method.md gives the reasons."""

from collections.abc import Callable, Sequence

from unbraid.ica.fit.settings import LINEAR, Method
from unbraid.ica.fit.stages import axes, denoise, denoise_start, subspace
from unbraid.ica.fit.stages.likelihood import make_room_for_likelihood, polish_by_likelihood
from unbraid.ica.fit.stages.linear import solve_linear
from unbraid.ica.fit.stages.spare import replace_spare_factors
from unbraid.ica.fit.stages.start import build, start
from unbraid.ica.fit.stages.straighten import straighten
from unbraid.ica.fit.state import State
from unbraid.ica.frames.start import start_on_frames

Recipe = Sequence[Callable[[State], State]]


def follow(recipe: Recipe, state: State) -> State:
    for stage in recipe:
        state = stage(state)
    return state


def _unless_kept_linear(*recipe: Callable[[State], State]) -> Callable[[State], State]:
    return lambda state: state if state.is_final else follow(recipe, state)


def _polish(state: State) -> State:
    return state if polish_by_likelihood(state) else axes.realign_axes(axes.polish(state))


_ENDING: Recipe = replace_spare_factors, axes.refit_criterion
_AFTER_THE_START: Recipe = (
    make_room_for_likelihood,
    subspace.find_subspace,
    _unless_kept_linear(axes.train_axes, _polish),
    *_ENDING,
    axes.rotate_gaussian_axes,
)

RECIPES: dict[Method, Recipe] = {
    Method.PLAIN: (straighten, build, start, *_AFTER_THE_START),
    Method.DENOISING: (
        build,
        denoise_start.start_from_both,
        denoise.denoise_subspace,
        denoise.denoise_on_axes,
        denoise.fix_ring_radii,
        axes.rotate_under_noise,
        *_ENDING,
    ),
    **dict.fromkeys(LINEAR, (build, solve_linear, axes.rotate_under_noise, *_ENDING)),
}
FRAMES: Recipe = build, start_on_frames, *_AFTER_THE_START

# These find a subspace and no axes: to count the factors, and to compare widths.
SURVEY: Recipe = subspace.shorten_to_survey, build, start, subspace.survey_subspace
TRIAL: Recipe = build, denoise_start.start_from_the_better, denoise.denoise_briefly
