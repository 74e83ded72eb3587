site_name: Cian provider and dagrun-proxy
site_description: Two packages for Apache Airflow

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
      dedent_subsections: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/airflow-provider-cian/src, packages/dagrun-proxy/src]
          options:
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Cian:
      - cian/getting-started.md
      - cian/connections.md
      - cian/files.md
      - cian/postgres.md
      - cian/excel.md
      - cian/warehouses.md
      - cian/records.md
      - cian/errors.md
      - cian/reliability.md
      - cian/upgrading.md
      - cian/reference.md
  - dagrun-proxy:
      - proxy/getting-started.md
      - proxy/subscriptions.md
      - proxy/connections.md
      - proxy/troubleshooting.md
      - proxy/operations.md
      - proxy/sql.md
      - proxy/origins.md
      - proxy/how-it-works.md
      - proxy/reliability.md
      - proxy/airflow-2-to-3.md
      - proxy/upgrading.md
      - proxy/reference.md
  - Both packages:
      - http.md
      - performance.md
      - architecture.md
  - Development:
      - quickstart.md
      - contributing.md
      - releasing.md
