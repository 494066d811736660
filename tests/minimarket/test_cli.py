from importlib.metadata import version

from typer.testing import CliRunner

from minimarket.cli import app


def test_the_version_and_short_help_are_there():
    assert CliRunner().invoke(app, ["--version"]).output == f"minimarket {version('minimarket')}\n"
    assert "Example:" in CliRunner().invoke(app, ["capture", "-h"]).output


def test_info_on_a_zip_points_to_import(tmp_path):
    (tmp_path / "lab.ZIP").touch()
    assert "--dry-run" in str(CliRunner().invoke(app, ["info", str(tmp_path / "lab.ZIP")]).exception)
