"""The ``unbraid`` command. Private. Heavy imports wait until a command runs, so help is instant."""

from unbraid.cli.app import main

__all__ = ["main"]
