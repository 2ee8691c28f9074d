"""The page's own files."""

from importlib import resources

STYLES = ("theme.css", "layout.css", "run.css")


def static_files() -> dict[str, str]:
    folder = resources.files(__package__) / "static"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.is_file()}
