"""Finding weights, with a stand-in for the hub."""

import os

import pytest

from subagents.models import ModelError
from subagents.models._weights import DEFAULT, FALLBACK, fetch

huggingface_hub = pytest.importorskip("huggingface_hub")
DEFAULT_REPO, DEFAULT_FILE = DEFAULT.rsplit("/", 1)


class Hub:
    def __init__(self, cache):
        self.cache, self.repos, self.asked = cache, {}, []

    def list_repo_files(self, repo):
        self.asked.append(repo)
        if repo not in self.repos:
            raise OSError("403 Forbidden")
        return self.repos[repo]

    def get_hf_file_metadata(self, url, timeout):
        self.list_repo_files("/".join(url.split("/")[3:5]))

    def hf_hub_download(self, repo, name, revision=None):
        self.list_repo_files(repo)
        path = self.cache / f"models--{repo.replace('/', '--')}" / "snapshots" / "0" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            '{"model_type": "smollm3", "vocab_size": 128256}' if repo == FALLBACK else "{}"
        )
        return str(path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("subagents.models._convert.convert", lambda *args: args[-1].touch())
    for name in "list_repo_files", "get_hf_file_metadata", "hf_hub_download":
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    hub.repos[FALLBACK] = ["config.json"]
    return hub


def test_a_repo_gives_its_four_bit_file_and_is_not_asked_again(hub):
    hub.repos["a/b"] = ["b-F16.gguf", "mmproj-Q4_K_M.gguf", "x-Q4_K_M.gguf"]
    assert fetch("a/b").name == "x-Q4_K_M.gguf"
    hub.asked.clear()
    assert (fetch("a/b").name, hub.asked) == ("x-Q4_K_M.gguf", [])


def test_a_refused_default_falls_back_aloud_and_is_tried_again_next_day(hub, capsys):
    small = fetch(None)
    assert "SmolLM3" in small.name
    hub.repos[DEFAULT_REPO], hub.asked = [DEFAULT_FILE], []
    assert (fetch(None), hub.asked) == (small, [])
    assert [FALLBACK in line for line in capsys.readouterr().err.splitlines()] == [True, True]
    os.utime(small.parent / "default-refused", (0, 0))
    assert fetch(None).name == DEFAULT_FILE
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("repo", "words"),
    [
        (DEFAULT_REPO, "403 Forbidden"),
        ("a/unconvertible", "GGUF build"),
        ("./gone.gguf", "no file"),
        ("/models/gone.gguf", "no file"),
    ],
)
def test_a_named_model_never_falls_back(hub, repo, words):
    hub.repos["a/unconvertible"] = ["config.json"]
    with pytest.raises(ModelError, match=words):
        fetch(repo)
    assert FALLBACK not in hub.asked


def test_an_interrupted_conversion_leaves_nothing_behind(hub, monkeypatch, tmp_path):
    def fail(folder, family, target):
        target.touch()
        raise OSError("disk full")

    monkeypatch.setattr("subagents.models._convert.convert", fail)
    with pytest.raises(ModelError, match="disk full"):
        fetch(FALLBACK)
    assert not list(tmp_path.rglob("*.gguf"))
