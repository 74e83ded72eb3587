"""Operators that write Cian's records to files."""
