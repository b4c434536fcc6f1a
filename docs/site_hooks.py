"""Brings what the pages link to outside docs/ into the site, with the README as its front page."""

from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    sources = {"index.md": _ROOT / "README.md", "LICENSE": _ROOT / "LICENSE"}
    sources |= {f"examples/{path.name}": path for path in _ROOT.glob("examples/*.py")}
    for name, path in sources.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The links are written for the clone. In the site, its root and docs/ are one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")
