"""The REST API of a Prefect server, or of a workspace in Prefect Cloud."""

import base64
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TypeVar
from uuid import UUID, uuid4

import msgspec

from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.origins.server import Addresses, Server, ServerError

T = TypeVar("T")

_WORKSPACE = re.compile(r"(?P<root>.+?)(/api)?/accounts?/(?P<account>[^/]+)/workspaces?/(?P<workspace>[^/]+).*")


class _Limit(msgspec.Struct):
    limit: int


class _CsrfToken(msgspec.Struct):
    token: str


class PrefectApi(Server):
    product = "Prefect"
    hosted_domains = (".prefect.cloud",)

    def __init__(self, conn_id: str) -> None:
        super().__init__(conn_id)
        self._csrf_client = str(uuid4())

    def addresses_of(self, host: str) -> Addresses:
        if cloud := _WORKSPACE.fullmatch(host):
            root, account, workspace = cloud.group("root", "account", "workspace")
            return Addresses(
                api=f"{root.replace('//app.', '//api.')}/api/accounts/{account}/workspaces/{workspace}",
                ui=f"{root.replace('//api.', '//app.')}/account/{account}/workspace/{workspace}",
            )
        root = host.removesuffix("/api")
        return Addresses(api=f"{root}/api", ui=root)

    def token_headers(self, token: str) -> dict[str, str]:
        if ":" in token:  # a server's own `user:password`. Prefect Cloud's keys have no colon
            return {"Authorization": f"Basic {base64.b64encode(token.encode()).decode()}"}
        return {"Authorization": f"Bearer {token}"}

    def search(self, path: str, body: Mapping[str, object], into: type[T]) -> T:
        """Send a filter. Prefect takes those by POST, so a server that guards against CSRF wants its token."""
        try:
            answer = self.request("POST", path, json=body)
        except ServerError as error:
            if error.status != 403 or "CSRF" not in str(error):
                raise
            self._renew_csrf_token()
            answer = self.request("POST", path, json=body)
        return self.convert(answer, into)

    @cached_property
    def largest_page(self) -> int:
        """The server's page size. It refuses a request for more."""
        no_runs = {"flow_runs": {"id": {"any_": [str(UUID(int=0))]}}}
        return self.search("/flow_runs/paginate", no_runs, _Limit).limit

    def in_pages(self, ids: Collection[str]) -> Iterator[list[str]]:
        """Split ids into lists that one page can answer."""
        return batches(sorted(ids), self.largest_page)

    def _renew_csrf_token(self) -> None:
        answer = self.request("GET", "/csrf-token", params={"client": self._csrf_client})
        token = self.convert(answer, _CsrfToken).token
        self.reconnect_with({"Prefect-Csrf-Client": self._csrf_client, "Prefect-Csrf-Token": token})
