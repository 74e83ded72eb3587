"""Which days of which cabinets a task fetches, and how each day reaches a ``Destination``.

It may import ``hooks``, ``accounts``, ``api`` and ``schema``. It never sees a task's context.
"""
