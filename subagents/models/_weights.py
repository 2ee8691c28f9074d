"""Finds a local model's GGUF file: on disk if it is there, else on Hugging Face."""

import contextlib
import fnmatch
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from subagents._core.model import ModelError
from telemetry._extras import install_command

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF/Qwen3-4B-Instruct-2507-Q4_K_M.gguf"
FALLBACK = "HuggingFaceTB/SmolLM3-3B"
# The seconds until a failed download of the default model is tried again.
_ASK_AGAIN_AFTER = 24 * 3600


@contextlib.contextmanager
def local_extra() -> Iterator[None]:
    """Turn a failed import into a `ModelError` that says how to install the `local` extra."""
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"The local model needs {error.name}. Run: {install_command('local')}",
            code="not_installed",
        ) from None


def fetch(repo: str | None = None) -> Path:
    """Return the GGUF file for a path, OWNER/REPO or OWNER/REPO/FILE.gguf.

    None means the default model, and only that falls back to another. It blocks while it downloads,
    and finds cached files without the network. Raises ModelError if there is no file to be had.
    """
    if repo is not None and (path := Path(repo).expanduser()).is_file():
        return path
    with local_extra():
        if repo is not None:
            return _cached(repo) or _download(repo)
        return _cached(DEFAULT) or _default_or_fallback()


def _default_or_fallback() -> Path:
    # A failed download is remembered for a day, or else every start would wait for the network.
    refused = _cache_folder() / "default-refused"
    due = not refused.exists() or time.time() - refused.stat().st_mtime > _ASK_AGAIN_AFTER
    if due:
        with contextlib.suppress(ModelError):
            return _download(DEFAULT)
    notice = f"{_split(DEFAULT)[0]} could not be downloaded; using {FALLBACK} instead."
    print(notice, file=sys.stderr)
    path = fetch(FALLBACK)
    if due:
        with contextlib.suppress(OSError):
            refused.touch()
    return path


def _cache_folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "trio-supervisor")


def _split(spec: str) -> tuple[str, str]:
    """Split a spec into OWNER/REPO and the name of a file, which may be empty."""
    parts = spec.split("/", 2)
    if len(parts) < 2 or parts[0] in ("", ".", "..", "~") or parts[1].endswith(".gguf"):
        raise ModelError(
            f"There is no file {spec}. Name a .gguf file, OWNER/REPO or OWNER/REPO/FILE.gguf.",
            code="not_found",
        )
    return "/".join(parts[:2]), "".join(parts[2:])


def _converted(repo: str, quantization: str) -> Path:
    """Return the path at which the converted copy of a model is cached."""
    return _cache_folder() / f"{repo.replace('/', '--')}-{quantization}.gguf"


def _choose(paths: Iterable[str]) -> str | None:
    """Pick a GGUF file, preferring Q4_K_M and then Q8_0 for their balance of size and quality.

    Shards and vision projectors are skipped, since they do not hold a whole model.
    """
    names = {path: Path(path).name.lower() for path in paths if path.endswith(".gguf")}
    ranked = [
        ("q4_k_m" not in name, "q8_0" not in name, path)
        for path, name in names.items()
        if "mmproj" not in name and not re.search(r"-\d+-of-\d+\.gguf$", name)
    ]
    return min(ranked)[-1] if ranked else None


def _cached(spec: str) -> Path | None:
    from huggingface_hub import constants

    repo, file = _split(spec)
    for quantization in ("Q8_0", "Q4_0"):
        if not file and (converted := _converted(repo, quantization)).is_file():
            return converted
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    found = _choose(str(path) for path in snapshots.glob(f"*/{file or '**/*.gguf'}"))
    return Path(found) if found else None


def _download(spec: str) -> Path:
    import huggingface_hub as hub

    repo, file = _split(spec)
    try:
        if file:
            # This fails quickly with no network, whereas the download would wait and retry.
            hub.get_hf_file_metadata(hub.hf_hub_url(repo, file), timeout=5)
        names = [file] if file else hub.list_repo_files(repo)
        name = file or _choose(names)
        return Path(hub.hf_hub_download(repo, name)) if name else _convert(repo, names)
    except (ModelError, ImportError):
        raise
    except Exception as error:
        # The errors of the hub, its HTTP library and the disk have no narrower base class in
        # common.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"{spec} could not be downloaded from Hugging Face ({cause}). Check the name and the "
            "network, set HF_TOKEN if the model is gated, or name a .gguf file on disk.",
            code="download",
        ) from None


def _convert(repo: str, names: Iterable[str]) -> Path:
    """Download a repository's safetensors, and return the GGUF file that is made from them."""
    from huggingface_hub import hf_hub_download

    from subagents.models._convert import convert, family_of

    config = Path(hf_hub_download(repo, "config.json"))
    family = family_of(json.loads(config.read_bytes()))
    if family is None:
        raise ModelError(
            f"{repo} holds no single-file GGUF model, and only SmolLM2 and SmolLM3 are converted "
            "here. Name a GGUF build of it; those usually end in -GGUF.",
            code="not_found",
        )
    shards = fnmatch.filter(names, "model*.safetensors")
    for name in ("tokenizer.json", family.template_file, *shards):
        hf_hub_download(repo, name, revision=config.parent.name)
    target = _converted(repo, family.quantization.name)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The file is moved into place only when complete, so that a partial one is never cached.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        convert(config.parent, family, draft)
        draft.replace(target)
    return target
