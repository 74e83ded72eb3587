"""Both packages at work on two real Airflow clusters. Start it with demo.sh."""
