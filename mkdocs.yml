# Build the manual with `mkdocs build --strict`, or read it with `mkdocs serve`. Both need `pip install ".[docs]"`.
site_name: statespeech
site_dir: build/site
use_directory_urls: false  # so that the site also opens from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # fetch nothing from the network
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.superfences:
      custom_fences:
        - {name: math, class: math, format: !!python/name:pymdownx.superfences.fence_div_format }
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the same anchors as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py:PlainDocstrings]
            # One entry may describe several arguments, as in "k, a1, a2".
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            line_length: 90
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]

nav:
  - Overview: index.md
  - Tutorials:
      - tutorials/filtering.md
      - tutorials/tracking.md
  - Guides to filtering:
      - guides/models.md
      - guides/tables.md
      - guides/counts.md
      - guides/solvers.md
      - guides/noise.md
      - guides/methods.md
      - guides/particles.md
      - guides/ensemble.md
      - guides/distributions.md
      - guides/analysis-by-synthesis.md
      - guides/streaming.md
      - guides/fitting.md
      - guides/inference.md
      - guides/gradients.md
      - guides/panels.md
      - guides/regimes.md
      - guides/extending.md
  - Gallery:
      - gallery/epidemic.md
      - gallery/volatility.md
      - gallery/pharmacokinetics.md
      - gallery/seasonal.md
      - gallery/radar.md
  - Guides to speech:
      - guides/corpus.md
      - guides/alignment.md
      - guides/pictures.md
      - guides/live.md
      - guides/speech-models.md
      - guides/synthesis.md
      - guides/recognition.md
  - Reference:
      - reference/theory.md
      - Listings:
          - reference/listings/particle-filter.md
          - reference/listings/ekf.md
          - reference/listings/gauss-newton.md
      - reference/api.md
      - reference/speech-api.md
      - reference/default-model.md
      - reference/articulators.md
      - reference/internals.md
      - sample/README.md
  - Measurements:
      - measurements/calibration.md
      - measurements/performance.md
      - measurements/proposals.md
      - measurements/accuracy.md
      - measurements/phones.md
      - measurements/corpus-speed.md
      - measurements/richards.md
      - measurements/synthesis-and-recognition.md
      - measurements/other.md
