"""An environment for each peer, under .tools/peers/. Ours is the one that is running."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.frameworks import FRAMEWORKS

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".tools" / "peers"


def python(name):
    return sys.executable if name == "ours" else str(HOME / name / "bin" / "python")


def install(name, pins=None):
    """Install the pins, byte-compiled, on this interpreter, unless that is already done."""
    pins = pins or FRAMEWORKS[name].pins
    stamp, wanted = HOME / name / "installed.txt", "\n".join([sys.version, *pins])
    if not pins or (stamp.exists() and stamp.read_text() == wanted):
        return
    print(f"Installing {pins[0]}", file=sys.stderr)
    if uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
        create = [sys.executable, "-m", "venv", "--clear", "--without-pip"]
        add = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", python(name)]
    else:
        create = [sys.executable, "-m", "venv", "--clear"]
        add = [python(name), "-m", "pip", "install", "-q", "--compile"]
    subprocess.run([*create, HOME / name], check=True)
    subprocess.run([*add, *pins], check=True)
    stamp.write_text(wanted)
