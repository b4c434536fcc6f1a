"""The manual's examples give what it says, and its pages are in step with the code."""

import doctest
import inspect
import re
import runpy
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jax_baracuda as jb

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_examples_are_right(page):
    namespace = {"jax": jax, "jnp": jnp, "jb": jb}
    failed, attempted = doctest.testfile(str(page), False, globs=namespace, verbose=False)
    assert attempted > failed == 0


def test_api_page_matches_the_docstrings():
    builder = runpy.run_path(str(ROOT / "docs" / "build_api.py"))
    assert builder["PAGE"].read_text() == builder["render"](), "run python docs/build_api.py"


def test_links_lead_to_files_and_the_readme_lists_every_page():
    linked = {
        page: {
            (page.parent / to).resolve() for to in re.findall(r"]\(([^):#]+)[)#]", page.read_text())
        }
        for page in PAGES
    }
    assert [path for paths in linked.values() for path in paths if not path.exists()] == []
    assert linked[PAGES[0]] >= {page.resolve() for page in PAGES[1:]}


def test_readme_and_package_docstring_name_every_operation():
    functions = [each for each in map(jb.__dict__.get, jb.__all__) if inspect.isfunction(each)]
    names = {f.__name__ for f in functions if "implementation" in inspect.signature(f).parameters}
    assert names
    for text in (PAGES[0].read_text(), jb.__doc__):
        assert names <= set(re.findall(r"`(\w+)`", text))


def test_pages_give_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    text = "".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"(?:This is version |jax_baracuda-)(\d+\.\d+\.\d+)", text)) == {version}


def test_every_target_is_named_for_export():
    page = (ROOT / "docs" / "scale.md").read_text()
    assert set(re.findall(r"jax_baracuda_\w+_v\d+", page)) == set(
        jb._primitive.extensions.EXTENSIONS["cpu"].handlers()
    )
