"""Finds the files that ship with the package."""

from pathlib import Path

from cr_ros.errors import UserError


def config_folder() -> Path:
    """`config/` of the checkout, or under the prefix that pip or colcon installed into."""
    package = Path(__file__).parent
    if (package.parent / "package.xml").exists():
        return package.parent / "config"
    for prefix in package.parents:
        if (folder := prefix / "share" / "cr_ros" / "config").is_dir():
            return folder
    raise UserError(f"share/cr_ros/config is missing above {package}; install cr_ros in a venv")
