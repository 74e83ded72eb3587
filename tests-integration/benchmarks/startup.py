"""What a package adds to importing Airflow and to parsing a DAG file. Each figure is the best of a few processes."""

from benchmarks.harness import best, run_job


def best_of(python, scratch, repeats, **arguments):
    env = {"AIRFLOW_HOME": str(scratch), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    return best(lambda: run_job(python, "startup", env, **arguments), repeats, by="cpu")


def import_cost(python, module, scratch, repeats=3):
    """Import `module` after the parts of Airflow that every DAG file needs. The result is the modules it added."""
    return best_of(python, scratch, repeats, module=module)


def parse_cost(python, source, scratch, repeats=3):
    """Load a DAG file with this text as Airflow does. The result is each DAG's task ids."""
    file = scratch / "parsed.py"
    file.write_text(source)
    return best_of(python, scratch, repeats, file=str(file))
