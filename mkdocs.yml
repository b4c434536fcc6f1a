# `mkdocs build --strict` makes a site of the README and docs/ in build/site.
site_name: jax-baracuda
site_dir: build/site
# The site then also opens from a folder, without a server.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - sane_lists
hooks:
  - docs/site_hooks.py
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: index.md
  - Installing: installing.md
  - API: api.md
  - Recipes: recipes.md
  - Coming from: migrating.md
  - Choosing: choosing.md
  - At scale: scale.md
  - Guarantees: guarantees.md
  - Speed: speed.md
  - Architecture: architecture.md
