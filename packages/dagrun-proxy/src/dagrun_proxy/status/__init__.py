"""Why a partition waits, as plain data. Drawing it is left to the entrances.

It may import `engine`, `hooks`, `models` and `errors`.
"""
