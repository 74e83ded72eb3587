"""Operators that load Cian's records into another system."""
