"""The trigger that watches a source between collections.

It may import `engine`, `origins`, `hooks`, `models` and `errors`.
"""
