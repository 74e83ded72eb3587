"""An S3 bucket, played by moto in a process of its own, since the trials fork theirs."""

import sys
from contextlib import suppress
from xml.etree import ElementTree

import httpx

from quickstart.processes import Service, free_port, wait_until

# moto checks no signature, but takes a request without one for a stranger's.
SIGNED = {"Authorization": "AWS4-HMAC-SHA256 Credential=made-up/20260101/us-east-1/s3/aws4_request"}


class Bucket:
    name = "trials"

    def __init__(self, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._server = Service(
            [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], folder / "s3.log"
        )
        self._client = httpx.Client(base_url=f"{self.url}/{self.name}", headers=SIGNED, timeout=60, trust_env=False)

    def __enter__(self):
        wait_until(self._create, "moto")
        return self

    def __exit__(self, *exc_info):
        self._client.close()
        self._server.stop()

    def connection(self, url=None):
        place = {"endpoint_url": url or self.url, "region_name": "us-east-1"}
        return {"conn_type": "aws", "login": "made-up", "password": "made-up-key", "extra": place}

    def contents(self, prefix):
        listing = self._client.get("", params={"prefix": prefix}).raise_for_status()
        keys = [key.text for key in ElementTree.fromstring(listing.text).iterfind(".//{*}Key")]
        return {key.removeprefix(prefix): self._client.get(key).raise_for_status().content for key in keys}

    def _create(self):
        with suppress(httpx.TransportError):
            return self._client.put("").is_success
        return False
