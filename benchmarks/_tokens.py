"""A scripted model whose requests and replies are counted with a real tokenizer."""

import functools

import attrs

from subagents._values.json import dumps
from subagents.models._local import _plain_turns
from supervisor.testing import ScriptedModel

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def tokenizer():
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tokenizers import Tokenizer

    cached = try_to_load_from_cache(TOKENIZER, "tokenizer.json")
    return Tokenizer.from_file(cached or hf_hub_download(TOKENIZER, "tokenizer.json")).compile()


@functools.lru_cache(4096)
def count(text):
    return len(tokenizer().encode(text).ids)


def _turn(role, text):
    return count(f"<|im_start|>{role}\n{text}<|im_end|>\n")


class Counted(ScriptedModel):
    """Counts each prompt as the local model would be sent it, tools and chat template included."""

    async def complete(self, request):
        reply = await super().complete(request)
        calls = [dumps({"name": c["tool"], "arguments": c["args"]}) for c in reply.calls]
        said = "\n".join([reply.text, *(f"<tool_call>\n{c}\n</tool_call>" for c in calls)])
        asked = sum(_turn(turn["role"], turn["content"]) for turn in _plain_turns(request))
        return attrs.evolve(
            reply, input_tokens=asked, output_tokens=_turn("assistant", said.strip())
        )
