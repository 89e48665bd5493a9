def loopback():
    """Airflow's hostname_callable: the API server fetches a task's log from this host."""
    return "127.0.0.1"
