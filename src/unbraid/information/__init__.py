"""Mutual information, by contrastive bounds on rows that the critic never saw."""

from unbraid.information._estimate import Information, mutual_information

__all__ = ["Information", "mutual_information"]
