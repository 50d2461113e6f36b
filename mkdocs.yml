# `make docs` builds the manual into site/.
site_name: nestnet
strict: true
use_directory_urls: false
exclude_docs: /_build/
hooks: [docs/_build/hooks.py]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [docs/_build/docstrings.py]
            docstring_style: numpy
            docstring_section_style: spacy
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - nestnet: index.md
      - why-nest.md
      - migrating.md
  - Walkthroughs:
      - walkthroughs/classifier.md
      - walkthroughs/survival.md
      - walkthroughs/polygenic-score.md
      - walkthroughs/many-targets.md
      - walkthroughs/serving.md
  - Guides:
      - data.md
      - folds.md
      - scores.md
      - penalties.md
      - tuning.md
      - classification.md
      - survival.md
      - genotypes.md
      - many-targets.md
      - intervals.md
      - permutation.md
      - reporting.md
      - diagnostics.md
      - saving.md
      - parallel.md
      - memory.md
      - building-on.md
  - Reference:
      - Overview: reference.md
      - reference/estimators.md
      - reference/functions.md
      - reference/results.md
      - reference/inputs.md
      - objective.md
      - changelog.md
  - Internals:
      - benchmarks.md
      - architecture.md
