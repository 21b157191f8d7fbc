"""mkdocs hooks that generate the home page from the README, and the API reference."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

import pointmend

README_PATH = Path(__file__).parents[1] / "README.md"
# Public modules below the top-level packages.
NESTED_MODULE_NAMES = ["pointmend.networks.blocks", "pointmend.networks.protocols"]


def find_public_modules():
    """Import the modules of the API reference, which are those that define ``__all__``."""
    top_level_names = [
        f"pointmend.{module.name}"
        for module in pkgutil.iter_modules(pointmend.__path__)
        if not module.name.startswith("_")
    ]
    names = sorted(["pointmend", *top_level_names, *NESTED_MODULE_NAMES])
    return [module for module in map(import_module, names) if hasattr(module, "__all__")]


def get_page_path(module):
    """Return the path of a module's reference page, relative to ``docs``."""
    return f"api/{module.__name__}.md"


def render_reference_page(module):
    """Return Markdown with one mkdocstrings directive for each public name of ``module``."""
    directives = [f"::: {module.__name__}.{name}" for name in module.__all__]
    return "\n\n".join([f"# {module.__name__}", module.__doc__, *directives])


def render_home_page():
    """Return the README with its links made relative to ``docs``."""
    readme = re.sub(r"\]\((?!docs/|http|#)", "](../", README_PATH.read_text())
    return readme.replace("](docs/", "](")


def on_config(config):
    """Append the API reference to the navigation."""
    pages = [{module.__name__: get_page_path(module)} for module in find_public_modules()]
    config.nav = [*config.nav, {"API reference": pages}]


def on_files(files, config):
    """Add the generated pages to the site."""
    files.append(File.generated(config, "index.md", content=render_home_page()))
    for module in find_public_modules():
        content = render_reference_page(module)
        files.append(File.generated(config, get_page_path(module), content=content))


def on_page_markdown(markdown, **_):
    """Replace each link to a file outside ``docs``, which the site lacks, by that file's path."""
    return re.sub(r"\[[^\]]+\]\(\.\./([^)]+)\)", r"`\1`", markdown)
