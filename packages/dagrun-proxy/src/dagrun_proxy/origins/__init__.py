"""Origins read run history from a source system."""
