site_name: xcore
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            filters: ["!^_", "!_stored$"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - quickstart.md
  - concepts.md
  - Tutorials:
      - tutorial-main-sequence.md
      - tutorial-duty-cycles.md
      - tutorial-population.md
      - tutorial-accretion.md
      - real-catalogues.md
      - tutorial-images.md
      - tutorial-hosts.md
  - Galaxy samples:
      - input.md
      - galaxies.md
      - stack.md
      - population.md
      - absorption.md
      - sky.md
  - Detected AGN:
      - surveys.md
      - agn.md
  - Images:
      - images.md
      - ecf.md
      - extract.md
      - detect.md
  - Host galaxies:
      - photometry.md
      - hosts.md
      - join.md
  - For every analysis:
      - outputs.md
      - models.md
      - figures.md
      - large-runs.md
      - api.md
  - Methods:
      - method-a17.md
      - method-g17.md
      - validation.md
      - performance.md
  - troubleshooting.md
  - architecture.md
  - citing.md
