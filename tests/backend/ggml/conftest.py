import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def conda_package():
    """Gives an environment of one conda-forge package, which is kept from run to run."""

    def install(name, package, *options, env=None):
        prefix = ROOT / ".cache" / name
        if not (prefix / ".installed").exists():
            command = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *options]
            channel = ["--override-channels", "--channel", "conda-forge"]
            try:
                subprocess.run([*command, *channel, package], env=env, check=True)
            except FileNotFoundError:
                pytest.skip("needs micromamba")
            (prefix / ".installed").write_text(package)
        return prefix

    return install
