"""Table S3: the original spectral contrastive loss, which has a dot product and no offsets."""

from collections.abc import Sequence

from unbraid.experiments import markdown
from unbraid.experiments.cells import ORIGINAL_SCL, Cell, Finished, Report
from unbraid.experiments.paper.published import TABLE_S3
from unbraid.experiments.paper.table1 import column


def plan() -> list[Cell]:
    return column(ORIGINAL_SCL, "none")


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    columns: markdown.Columns = {
        markdown.METRICS[metric]: (plan(), metric, [row[place] for row in TABLE_S3])
        for place, metric in enumerate(("r2", "mcc"))
    }
    return Report(markdown.beside_the_paper("Table S3, the original SCL", finished, columns))
