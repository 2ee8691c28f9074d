"""An environment for each peer, under .tools/peers/. Ours is the one that is running."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.frameworks import FRAMEWORKS, PEERS

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".tools" / "peers"


def python(name):
    is_ours = name in FRAMEWORKS and name not in PEERS
    return sys.executable if is_ours else str(HOME / name / "bin" / "python")


def folder(name):
    """The tree in which this framework's measurements run."""
    revision = FRAMEWORKS[name].revision
    if revision and not (HOME / revision).exists():
        command = ["git", "archive", f"--prefix={revision}/", revision]
        archive = subprocess.check_output(command, cwd=ROOT)
        HOME.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", HOME], input=archive, check=True)
    return HOME / revision if revision else ROOT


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
