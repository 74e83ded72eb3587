"""One collection: `source` reads the source, `target` reads the target, `plan` decides, and `write` writes.

It may import `origins.base`, `origins.checks`, `origins.registry`, `hooks`, `models` and `errors`.
"""
