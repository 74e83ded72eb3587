"""Origins read run history from a source system. `base` is the contract, and `registry` finds an origin by name.

They may import `hooks`, `models` and `errors`.
"""
