"""Running the command within the tests' process."""

from typer.testing import CliRunner

from unbraid.cli.app import app


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
