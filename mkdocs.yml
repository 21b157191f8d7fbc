site_name: pointmend
site_dir: build/site
use_directory_urls: false  # so that the pages open straight from the disk
theme:
  name: material
  font: false  # nothing is fetched from other hosts
  features: [content.code.copy, navigation.sections]
hooks: [docs/site.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

# docs/site.py adds the first page, which is the README, and the API reference.
nav:
  - Home: index.md
  - Installation: install.md
  - Terms: terms.md
  - Tasks:
      - completing.md
      - meshes.md
      - scenes.md
      - fine-tuning.md
      - extending.md
      - conditioning.md
      - coming-from-pointr.md
      - ablation.md
      - scoring.md
      - reproducing.md
      - robustness.md
      - profiling.md
      - deployment.md
  - Guides:
      - architecture.md
      - training.md
      - gpu.md
      - sweeps.md
      - reports.md
      - library.md
      - data.md
      - formats.md
      - metrics.md
      - operators.md
      - layers.md
      - checkpoints.md
  - Models:
      - model-card.md
      - credits.md
      - mendnet.md
      - sfa.md
      - vepcn.md
      - pointr.md
      - snowflake.md
      - symmcompletion.md
      - baselines.md
      - results.md
