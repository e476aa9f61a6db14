"""Points the tests at the build, and keeps every peer that they start on loopback."""

import os
import sys

import pytest

pytest.register_assert_rewrite("support")

from support import no_metadata  # noqa: E402
from support.command import BUILD, Command  # noqa: E402

pytest_plugins = ["support.skips"]

PACKAGE_FOLDER = str(BUILD / "python")
sys.path.insert(0, PACKAGE_FOLDER)

# Set at import, before any peer is loaded; worker processes inherit it.
for name in filter(no_metadata.is_cloud_setting, list(os.environ)):
    del os.environ[name]
os.environ.update(
    no_metadata.VARIABLES,
    PATH=os.pathsep.join([str(BUILD), os.path.dirname(sys.executable), os.environ["PATH"]]),
    PYTHONPATH=os.pathsep.join([PACKAGE_FOLDER, os.path.dirname(__file__)]),
    DO_NOT_TRACK="1",
    PYSPARK_PYTHON=sys.executable,
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    SPARK_LOCAL_HOSTNAME="localhost",
    SPARK_LOCAL_IP="127.0.0.1",
    SPARK_SCALA_VERSION="2.13",
)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps what lakedex remembers between runs out of the developer's own cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cli():
    """The `lakedex` command of the build."""
    return Command()


@pytest.fixture(scope="module")
def ray_home(tmp_path_factory):
    """A HOME in which Ray takes the machine for a local one. Use it before starting Ray.

    Without this file Ray asks the cloud metadata addresses, even with usage reports off.
    """
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        yield home
