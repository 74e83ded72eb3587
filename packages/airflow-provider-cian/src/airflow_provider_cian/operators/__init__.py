"""The operators that write files, and what all entrances share: they turn a context into a ``RunInfo``.

They may import any folder but ``transfers``.
"""
