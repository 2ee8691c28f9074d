"""How often examples/multi_hop.py and examples/fact_check.py are right, with a real model.

Questions are the first HotpotQA rows, each searched among its own ten paragraphs. An answer is
right if it equals the label, but for case, punctuation and articles. Claims are the first FEVER
rows of each label in equal numbers, searched in the whole corpus. A failed run counts as wrong.
"""

import argparse
import re
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import trio

from benchmarks._data import rows
from examples.fact_check import checker
from examples.multi_hop import researcher
from supervisor import open_runtime


def words(text):
    return [word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")]


def library(folder, documents):
    folder.mkdir()
    for title, text in documents.items():
        (folder / f"{title.replace('/', ' ')[:120]}.txt").write_text(text, "utf-8")
    return folder


def questions(root, count):
    for number, row in enumerate(rows("data/hotpotqa.jsonl")[:count]):
        documents = {p["title"]: "".join(p["sentences"]) for p in row["paragraphs"]}
        yield row["question"], row["answer"], library(root / str(number), documents)


def claims(root, count):
    documents, by_label = defaultdict(str), defaultdict(list)
    for sentence in rows("data/fever/corpus.jsonl"):
        documents[sentence["title"]] += sentence["text"] + "\n"
    folder = library(root / "corpus", documents)
    for row in rows("data/fever/claims.jsonl"):
        by_label[row["label"]].append((row["claim"], row["label"], folder))
    return [case for group in zip(*by_label.values(), strict=False) for case in group][:count]


async def measure(runtime, name, agent, cases):
    endings, right, calls, looked = Counter(), 0, 0, 0
    began = time.monotonic()
    for task, label, folder in cases:
        result = await runtime.run(agent, task, inputs={"folder": str(folder)})
        good = result.status == "done" and words(result.output) == words(label)
        ending = result.error.kind if result.error else f"answered by {result.answered_by}"
        right += good
        calls += result.usage.model_calls
        looked += bool(result.evidence)
        endings[ending] += 1
        print("right" if good else "WRONG", label, "|", result.output, "|", ending, flush=True)
    if count := endings.total():
        print(
            f"{name}: {right} of {count} right ({right / count:.0%}); {dict(endings)}; "
            f"{looked} with evidence; {calls / count:.1f} model calls and "
            f"{(time.monotonic() - began) / count:.0f} s each",
            flush=True,
        )


async def main(args, root):
    async with open_runtime(model=args.model) as runtime:
        await measure(runtime, "Questions", researcher, questions(root, args.questions))
        await measure(runtime, "Claims", checker, claims(root, args.claims))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--claims", type=int, default=30)
    with tempfile.TemporaryDirectory() as folder:
        trio.run(main, parser.parse_args(), Path(folder))
