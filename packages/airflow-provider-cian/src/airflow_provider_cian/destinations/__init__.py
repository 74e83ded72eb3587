"""The places where days are stored: one folder for each ``Destination``, beside the rules that they share.

They may import ``collection``, ``api`` and ``schema``.
"""
