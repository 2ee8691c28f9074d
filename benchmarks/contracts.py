"""How often examples/contract_review.py finds the governing law, with a real model.

An answer is right if it has six words at most and holds a labelled jurisdiction, or is that
jurisdiction's last words ("Germany" for "Federal Republic of Germany").
"""

import argparse
import os
import re
import tempfile
import time

import trio

from benchmarks._data import rows, shared
from benchmarks._replies import model_for
from examples.contract_review import reviewer
from supervisor import open_runtime


def is_right(answer, label):
    def words(text):
        return " ".join(re.findall(r"[a-z]+", text.lower()))

    given = words(answer or "")
    places = [words(place) for place in re.split(r"[;,]", label)]
    return 0 < len((answer or "").split()) <= 6 and any(
        place in given or place.endswith(f" of {given}") for place in places
    )


async def main(args):
    labels = [row for row in rows("data/contracts/labels.jsonl") if row["governing_law"]]
    labels = [row for row in labels if args.form == "text" or row["has_pdf"]][: args.limit]
    right = done = tokens = 0
    began = time.monotonic()
    async with open_runtime(model=model_for(args.model)) as runtime:
        for row in labels:
            name = f"text/{row['id']}.txt" if args.form == "text" else f"pdf/{row['id']}.pdf"
            inputs = {"document": str(shared(f"data/contracts/{name}"))}
            result = await runtime.run(reviewer, "Review this contract.", inputs=inputs)
            good = is_right(result.output and result.output.governing_law, row["governing_law"])
            right += good
            done += result.status == "done"
            tokens += result.usage.input_tokens + result.usage.output_tokens
            print(
                row["id"],
                "right" if good else "WRONG",
                row["governing_law"],
                "|",
                result.output or result.error,
                flush=True,
            )
    count = len(labels)
    print(
        f"{right} of {count} right ({right / count:.0%}), {done} done; "
        f"{tokens // count:,} tokens and {(time.monotonic() - began) / count:.0f} s a contract"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form", choices=["text", "pdf"], default="text")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--limit", type=int)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REVIEW_FLAGS"] = f"{folder}/flags.jsonl"
        trio.run(main, parser.parse_args())
