import subprocess
import sys

import pytest

from subagents.models import Anthropic, ChatCompletions, Local, Ollama, Responses
from subagents.models._spec import resolve
from tests.support import ROOT


@pytest.mark.parametrize(
    ("spec", "kind", "name"),
    [
        ("openai:org/m", ChatCompletions, "org/m"),
        ("responses:m", Responses, "m"),
        ("anthropic:m", Anthropic, "m"),
        ("ollama:m:4b", Ollama, "m:4b"),
        ("local", Local, "local"),
        (["local:models/m.gguf"], Local, "m"),
    ],
)
def test_a_spec_names_a_model(spec, kind, name):
    model = resolve(spec)
    assert (type(model), model.name) == (kind, name)
    assert resolve(model) is model


@pytest.mark.parametrize("spec", ["gpt", "openai:", "other:m", "", [], ["local", "gpt"], None])
def test_a_bad_spec_lists_the_forms(spec):
    with pytest.raises(ValueError, match="openai:NAME, responses:NAME"):
        resolve(spec)


def test_a_list_is_asked_only_what_all_its_models_can_take():
    model = resolve(["openai:m", "local"])
    assert (model.window, model.constrained) == (8192, False)


def test_naming_a_model_imports_nothing_heavy():
    code = "from subagents.models._spec import *; resolve(['local', 'openai:m']); import sys; "
    output = subprocess.check_output([sys.executable, "-c", code + "print(*sys.modules)"], cwd=ROOT)
    heavy = {"httpx", "genai_prices", "xllamacpp", "huggingface_hub", "numpy", "gguf"}
    assert not heavy & set(output.decode().split())
