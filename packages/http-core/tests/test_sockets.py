"""Faults that only a real socket can show."""

import gzip
import itertools
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from http_core import Endpoint, HttpError, client
from http_core.client import JsonClient
from http_core.proxies import proxy_from_environment

HEAD = b"HTTP/1.1 200 OK\r\n"


def whole(handler, body=b"[1]", headers=b""):
    handler.wfile.write(HEAD + headers + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(handler.connection.detach())
    handler.close_connection = True


def cut(handler):
    handler.wfile.write(HEAD + b"Content-Length: 100\r\n\r\n[1]")
    handler.close_connection = True


def stall(handler):
    handler.rfile.read(1)


def drip(handler):
    handler.wfile.write(HEAD + b"\r\n")
    for _ in range(500):
        handler.wfile.write(b" ")
        time.sleep(0.02)
    handler.wfile.write(b"[1]")
    handler.close_connection = True


def drip_of_nothing(handler):
    handler.wfile.write(HEAD + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"[1]"))
    for _ in range(500):
        handler.wfile.write(b"\0")
        time.sleep(0.02)
    handler.close_connection = True


def garbage(handler):
    handler.wfile.write(b"hunter2\r\n\r\n")


@pytest.fixture
def serve():
    servers = []

    def start(*answers, tls=None):
        script = itertools.chain(answers, itertools.repeat(answers[-1]))

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                server.seen.append((self.client_address, self.path))
                with suppress(OSError):
                    next(script)(self)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen = []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def get(clock):
    def request(url, **settings):
        with JsonClient(Endpoint(url, trust_env=False, **settings), retry=clock.retry) as http:
            return http.request("GET", "things")

    return request


@pytest.mark.parametrize("fault", [reset, cut, garbage])
def test_recovers(serve, get, fault):
    server = serve(fault, whole)
    assert get(server.url) == [1]
    assert len(server.seen) == 2


@pytest.mark.parametrize(
    ("fault", "cause", "timeout"),
    [
        (reset, "was reset", 30),
        (cut, "cut short", 30),
        (garbage, "not valid HTTP", 30),
        (stall, "timed out", 0.1),
        (drip, "timed out", 0.1),
        (drip_of_nothing, "timed out", 0.1),
    ],
)
def test_a_lasting_fault_is_named(serve, get, fault, cause, timeout):
    with pytest.raises(HttpError, match=f"after 4 attempts: .*{cause}") as caught:
        get(serve(fault).url, timeout=timeout)
    assert "hunter2" not in str(caught.value)


def test_nobody_listening(get):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(HttpError, match=r"cannot connect to 127\.0\.0\.1"):
            get(f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_the_size_limit_counts_decompressed_bytes(serve, get, monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 2**20)
    packed = gzip.compress(b" " * 2**20 + b"[1]")
    server = serve(lambda handler: whole(handler, packed, b"Content-Encoding: gzip\r\n"))
    with pytest.raises(HttpError, match="larger than the limit of 1 MiB"):
        get(server.url)
    assert len(server.seen) == 1


def test_one_connection_serves_many_requests(serve):
    server = serve(whole)
    with JsonClient(Endpoint(server.url, trust_env=False)) as http:
        for _ in range(3):
            http.request("GET", "things")
    assert server.seen == [server.seen[0]] * 3


def test_requests_go_through_the_proxy(serve, get):
    origin, proxy = serve(whole), serve(whole)
    get(origin.url, proxy=proxy.url)
    assert (origin.seen, proxy.seen[0][1]) == ([], f"{origin.url}/things")


def test_certificates(serve, get, tmp_path):
    authority = trustme.CA()
    bundle, identity = str(tmp_path / "ca.pem"), str(tmp_path / "client.pem")
    authority.cert_pem.write_to_path(bundle)
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(identity)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=bundle)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    url = serve(whole, tls=tls).url

    with pytest.raises(HttpError, match="CERTIFICATE_VERIFY_FAILED"):
        get(url)
    assert get(url, verify=bundle) == get(url, verify=False) == [1]
    with pytest.raises(HttpError, match="CERTIFICATE_VERIFY_FAILED"):
        get(url, verify=str(tmp_path))  # a folder is searched, and this one has no hashed names
    with pytest.raises(ValueError, match="'verify' and 'cert'"):
        get(url, verify=str(tmp_path / "absent.pem"))

    tls.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(HttpError):
        get(url, verify=bundle)
    assert get(url, verify=bundle, cert=(identity,)) == [1]


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"NO_PROXY": "localhost,fd00:1::/64"}, True),
        ({"NO_PROXY": "fd00:1::/64, 127.0.0.0/8"}, False),
        ({"NO_PROXY": "10.0.0.0/8,[::1],::1,<local>,*.test,a:b:c,127.0.0.1/99,,"}, True),
        ({"no_proxy": "127.0.0.1:{port}"}, False),
        ({"no_proxy": "127.0.0.1:1"}, True),
        ({"NO_PROXY": "*"}, False),
        ({"ALL_PROXY": "socks4://127.0.0.1:1", "HTTPS_PROXY": "::nonsense"}, True),
        ({"HTTP_PROXY": "", "all_proxy": "{proxy}"}, True),
        ({"HTTP_PROXY": ""}, False),
    ],
)
def test_the_environments_proxy_settings(serve, monkeypatch, variables, is_proxied):
    origin, proxy = serve(whole), serve(whole)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in ({"HTTP_PROXY": proxy.url} | variables).items():
        monkeypatch.setenv(name, value.format(port=origin.server_port, proxy=f"127.0.0.1:{proxy.server_port}"))

    with JsonClient(Endpoint(origin.url)) as http:
        http.request("GET", "things")

    assert (len(proxy.seen), len(origin.seen)) == ((1, 0) if is_proxied else (0, 1))


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_exempt"),
    [
        ("https://api.example.test", ".example.test", True),
        ("https://api.example.test", "*.Example.Test:443", True),
        ("https://notexample.test", "example.test", False),
        ("https://[fd00:1::5]:8080", "fd00:1::/64", True),
        ("https://[fd00:2::5]", "fd00:1::/64,10.0.0.0/8", False),
        ("https://[::1]:8080", "[::1]:8080", True),
    ],
)
def test_which_servers_no_proxy_covers(monkeypatch, url, no_proxy, is_exempt):
    monkeypatch.setenv("https_proxy", "http://gate.test")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_from_environment(url) == (None if is_exempt else "http://gate.test")


def test_a_connection_is_not_used_again_after_the_server_crashed_on_it(serve, get):
    def crash(handler):
        handler.wfile.write(b"HTTP/1.1 500 Error\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\r\nError")

    server = serve(crash, whole)

    assert get(server.url) == [1]
    assert len({address for address, _ in server.seen}) == 2
