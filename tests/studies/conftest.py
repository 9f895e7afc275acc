import pytest

import ragunc


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def run(tmp_path, shared_cache):
    """A run of flan-t5-small. Replies are shared between tests unless one names its own cache_dir."""
    usual = ["model=flan_t5_small", f"output_dir={tmp_path}", f"cache_dir={shared_cache}", "tracking.enabled=false"]
    return lambda *overrides: ragunc.run_experiment([*usual, *overrides])
