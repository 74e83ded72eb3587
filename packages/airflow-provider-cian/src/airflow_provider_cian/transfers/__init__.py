"""The operators that load another system. Each builds a ``Destination`` and hands it to the collection.

They may import any other folder.
"""
