"""How time and memory grow with a file's size, and how fast one past the limits is refused.

Each file is read in a process of its own, under a cap on memory. The figures leave out what that
process needs to start and to read a tiny file of the same kind.
"""

import io
import json
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

import docx
import openpyxl

from tests.subagents.tools.test_documents import pdf
from tests.subagents.tools.test_formats import mail, written

USUAL_LINES = 5_000
CAP_MIB = 1024
READ = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]) << 20,) * 2)
from subagents import InputError, ToolContext
from subagents.tools import list_amounts
from supervisor.batch._rows import read_rows

def read(path):
    try:
        if "rows" in path:
            return sum(1 for _ in read_rows(path))
        return len(list_amounts(ToolContext({"document": path})))
    except InputError as error:
        return str(error).partition(": ")[2]

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024

read(sys.argv[2])
began, before = time.process_time(), peak()
print(json.dumps([read(sys.argv[3]), time.process_time() - began, peak() - before]))
"""


def word(lines):
    document = docx.Document()
    last = document.add_paragraph()
    for line in lines:
        last.insert_paragraph_before(line)
    return written(document)


def workbook(lines):
    book = openpyxl.Workbook()
    for line in ["name: fee", *lines]:
        book.active.append(line.split(": "))
    return written(book)


MAKERS = {
    "a.txt": lambda lines: "\n".join(lines).encode("cp1252"),
    "a.pdf": lambda lines: pdf(*(lines[n : n + 45] for n in range(0, len(lines), 45))),
    "a.docx": word,
    "a.xlsx": workbook,
    "a.html": lambda lines: "".join(f"<p>{line}</p>" for line in lines).encode(),
    "a.rtf": lambda lines: ("{\\rtf1 " + "\\par ".join(lines) + "}").encode("cp1252"),
    "a.eml": lambda lines: mail("\n".join(lines)),
    "rows.csv": lambda lines: "\n".join(["name: fee", *lines]).replace(": ", ";").encode(),
    "rows.xlsx": workbook,
    "rows.json": lambda lines: json.dumps([{"text": line} for line in lines]).encode(),
}


def past_the_limits():
    spaces = b" " * 10**9
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", spaces)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    return {
        "a.txt": spaces[: 10**8],
        "a.docx": packed.getvalue(),
        "a.pdf": pdf(["one"]) + b"9 0 obj<</Filter/FlateDecode>>stream\n" + zlib.compress(spaces),
        "a.xlsx": written(book),
    }


def content(name, count):
    return MAKERS[name]([f"The fee for the work of Zoë on item {n}: ${n}.50" for n in range(count)])


def measure(folder, name, data):
    paths = [folder / f"small-{name}", folder / name]
    paths[0].write_bytes(content(name, 2))
    paths[1].write_bytes(data)
    return json.loads(subprocess.check_output([sys.executable, "-c", READ, str(CAP_MIB), *paths]))


def main(folder):
    for name in MAKERS:
        (_, seconds, memory), (count, more_seconds, more_memory) = (
            measure(folder, name, content(name, lines)) for lines in (USUAL_LINES, 10 * USUAL_LINES)
        )
        assert isinstance(count, int) and count, count
        print(
            f"{name}: {seconds:.2f} s, and {more_seconds / seconds:.1f} times that at ten times "
            f"the size; {memory:.0f} MiB, then {more_memory:.0f}",
            flush=True,
        )
    for name, data in past_the_limits().items():
        reason, seconds, memory = measure(folder, name, data)
        print(f"{name}: refused in {seconds:.2f} s and {memory:.0f} MiB: {reason}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
