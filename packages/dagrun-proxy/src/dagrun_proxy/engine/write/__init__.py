"""Writing to the target: the requests that carry out a plan.

It may import `engine.target`, `engine.plan`, `engine.settings`, `hooks`, `models` and `errors`.
"""
