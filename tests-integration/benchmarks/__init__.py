"""Both packages beside their earlier releases and the servers' limits. Run with ./nox -s bench."""
