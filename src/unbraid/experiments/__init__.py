"""The paper's tables and figures, and CPC's experiments, behind ``unbraid reproduce``. Private."""

from functools import partial

from unbraid.experiments.cells import RECIPES, Experiment
from unbraid.experiments.cpc import cpc_agents, cpc_data, cpc_probes
from unbraid.experiments.frames.frame_cells import ident_source, kitti_source
from unbraid.experiments.paper import (
    ablation,
    converged,
    figure2,
    figure3,
    table1,
    table2,
    table3,
    table4,
    table_s3,
)

EXPERIMENTS = {
    "table1": Experiment(table1.plan, table1.report, recipes=RECIPES),
    "table2": Experiment(table2.plan, table2.report, recipes=RECIPES),
    "table3": Experiment(table3.plan, table3.report, kitti_source),
    "table4": Experiment(table4.plan, table4.report, ident_source),
    "table-s3": Experiment(table_s3.plan, table_s3.report, recipes=RECIPES),
    "figure2": Experiment(figure2.plan, figure2.report),
    "figure-s1": Experiment(figure2.plan_s1, figure2.report),
    "figure3": Experiment(figure3.plan, figure3.report, recipes=RECIPES),
    "ablation": Experiment(ablation.plan, ablation.report, recipes=("fast",)),
    "converged": Experiment(converged.plan, converged.report),
    **{
        f"cpc-{name}": Experiment(
            partial(cpc_probes.plan, name), cpc_probes.report, partial(cpc_data.source, name)
        )
        for name in cpc_data.LAYOUTS
    },
    **{
        f"cpc-{task}": Experiment(partial(cpc_agents.plan, task), partial(cpc_agents.report, task))
        for task in cpc_agents.TASKS
    },
}
# These are written together with the table of the same runs.
ALIASES = {"table-s1": "table1", "table-s2": "table2"}
