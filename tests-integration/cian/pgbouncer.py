"""A real PgBouncer in transaction mode, with one server connection for all its clients."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from quickstart.processes import free_port, wait_until

CONFIG = """
[databases]
* = host={postgres.host} port={postgres.port} user={postgres.username} password={postgres.password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pgbouncer(program, postgres):
    """Yield its port."""
    port = free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        config = Path(folder, "pgbouncer.ini")
        config.write_text(CONFIG.format(postgres=postgres, port=port))
        with subprocess.Popen([program, "--quiet", config], user=user) as process:
            try:
                wait_until(lambda: _is_listening(port), "PgBouncer", 20, 0.02)
                yield port
            finally:
                process.kill()
