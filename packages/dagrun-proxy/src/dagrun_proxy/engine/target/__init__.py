"""Reading the target: which proxy DAGs may be written to, and which runs they hold.

It may import `engine.plan`, `engine.settings`, `hooks`, `models` and `errors`.
"""
