site_name: Cian provider and dagrun-proxy
site_description: Two packages for Apache Airflow

theme:
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Home: index.md
  - Cian:
      - cian/getting-started.md
      - cian/connections.md
      - cian/command.md
      - cian/files.md
      - cian/postgres.md
      - cian/reports.md
      - cian/clickhouse.md
      - cian/excel.md
      - cian/warehouses.md
      - cian/history.md
      - cian/records.md
      - cian/errors.md
      - cian/reliability.md
      - cian/upgrading.md
      - cian/reference.md
  - dagrun-proxy:
      - proxy/getting-started.md
      - proxy/subscriptions.md
      - proxy/dates.md
      - proxy/connections.md
      - proxy/troubleshooting.md
      - proxy/page.md
      - proxy/watching.md
      - proxy/operations.md
      - proxy/dagster.md
      - proxy/prefect.md
      - proxy/sql.md
      - proxy/origins.md
      - proxy/how-it-works.md
      - proxy/reliability.md
      - proxy/airflow-2-to-3.md
      - proxy/upgrading.md
      - proxy/reference.md
  - Both packages:
      - glossary.md
      - http.md
      - performance.md
      - architecture.md
  - Development:
      - quickstart.md
      - contributing.md
      - releasing.md
