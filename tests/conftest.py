import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RT_PLUGIN_PATH", raising=False)
