# Zensical builds the site: `make docs`. After that, `zensical serve` shows it, with search.
site_name: raterseg
site_dir: build/site
use_directory_urls: false
docs_dir: build/docs  # .ci/gather_docs.py fills it
theme:
  font: false  # the site loads nothing from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - Home: index.md
  - Overview: overview.md
  - tutorial.md
  - Guides:
      - Your data: [scan.md, tools.md, volumes.md]
      - Checking labels: [audit.md, check.md, objects.md, study.md]
      - Making labels: [annotate.md, review.md, clicks.md, fuse.md]
      - Models: [training.md, predict.md, evaluate.md, prism.md, export.md, serve.md, clusters.md]
      - Research: [compare.md, research.md]
  - Reference:
      - commands.md
      - python.md
      - data.md
      - formats.md
      - reports.md
      - limits.md
      - glossary.md
      - measures.md
      - methods.md
      - benchmarks.md
      - CHANGELOG.md
      - CONTRIBUTING.md
