"""The decisions: from what both sides hold to what must be done. Pure functions, with no requests and no clock.

It may import `models`, and the sets of moments in `hooks.spans`.
"""
