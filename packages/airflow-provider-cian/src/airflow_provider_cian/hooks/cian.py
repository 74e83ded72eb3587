"""Paced, retried requests for one cabinet."""

from __future__ import annotations

import hashlib
import json
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import deepcopy
from datetime import date, datetime
from time import sleep
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import CONNECTION_FORM, DEFAULT_HOST
from .._compat import AirflowException, AirflowFailException, BaseHook, Connection
from .._http import HttpError, Retry, endpoint_from
from .._http.retry import RateLimit
from ..accounts import every_account_id, label_of, resolve_token
from ..api.answers import lists_errors, split_records
from ..api.pace import Pace
from ..api.privacy import without_phones
from ..api.state import UnsafeFolderError
from ..api.values import MOSCOW, read_day
from ..schema import UNKNOWN_NAME

if TYPE_CHECKING:
    import msgspec

    from .._http.client import JsonClient

REPORTS_PATH = "/v1/get-builder-reports/"
NEWBUILDING_PATH = "/v1/get-newbuilding/"


class TokenKey(NamedTuple):
    """Tells one token from another in state that tasks share, without revealing it."""

    base_url: str
    token_hash: str


class CianNotFoundError(AirflowException):
    """Cian has no such resource."""


class CianAuthError(AirflowFailException):
    """Cian refused the token, so neither another request nor a retry of the task can help."""


class CianHook(BaseHook):
    """Talk to Cian's Builder API as one cabinet.

    All hooks on a host keep to the token's rate limit together. A 429, a 5xx or a network failure is retried
    after about 1, 2 and 4 seconds. Every failure is an ``AirflowException`` that holds no token or phone.

    Args:
        cian_conn_id: A connection of type Cian or HTTP.
        account_id: An id from ``accounts`` in the connection's Extra. ``None`` takes the token in Password.
        connection: The connection itself, if it has been read already.
    """

    conn_name_attr = "cian_conn_id"
    default_conn_name = "cian_default"
    conn_type = "cian"
    hook_name = "Cian"

    def __init__(
        self,
        cian_conn_id: str = default_conn_name,
        account_id: str | int | None = None,
        *,
        connection: Connection | None = None,
    ) -> None:
        super().__init__()
        self.cian_conn_id = cian_conn_id
        self.account_id = account_id
        self._connection = connection
        self._client: JsonClient | None = None

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return deepcopy(CONNECTION_FORM)

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            self._connection = self.get_connection(self.cian_conn_id)
        return self._connection

    @property
    def label(self) -> str | None:
        """The cabinet's name in paths and rows: ``account_id``, else Login, sanitised."""
        return label_of(self.connection, self.account_id)

    @property
    def who(self) -> str:
        """How a message names this connection and cabinet."""
        if self.label is None:
            return f"Connection {self.cian_conn_id!r}"
        return f"Connection {self.cian_conn_id!r}, cabinet {self.label!r}"

    def get_conn(self) -> JsonClient:
        if self._client is None:
            try:
                self._client = self._make_client()
            except ValueError as error:
                raise AirflowFailException(f"Connection {self.cian_conn_id!r}: {error}.") from None
            weakref.finalize(self, self._client.close)  # Few callers close a hook.
        return self._client

    def _make_client(self) -> JsonClient:
        # Not at the top: httpx loads rich and click, which would slow the parsing of every DAG file.
        from .._http.client import JsonClient

        token = resolve_token(self.connection, self.account_id)
        endpoint = endpoint_from(self.connection, default_scheme="https", default_host=DEFAULT_HOST)
        self.token_key = TokenKey(endpoint.base_url, hashlib.sha256(token.encode()).hexdigest())
        pace = Pace(self.token_key)
        return JsonClient(
            endpoint,
            headers={"Authorization": f"Bearer {token}"},
            secrets=[token],
            retry=Retry(sleep=sleep, rate_limit=RateLimit(on_throttled=pace.slow_down)),
            before_attempt=pace.wait_for_turn,
            redact=without_phones,
        )

    def close(self) -> None:
        """Close the pooled connections. The hook cannot be used afterwards."""
        if self._client is not None:
            self._client.close()

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        """Return the parsed answer of any Builder endpoint, such as ``/v1/get-newbuilding/``.

        Raises:
            CianNotFoundError: The answer is a 404.
        """
        answer = self._request(path, params)
        if lists_errors(answer):
            raise self._unexpected(answer, "result free of errors")
        return answer

    def get_builder_reports(self, on_date: str | date) -> list[dict[str, Any]]:
        """Return one day's calls and chats, as Cian sends them."""
        return [json.loads(bytes(record)) for record in self.get_raw_reports(on_date)]

    def get_raw_reports(self, on_date: str | date) -> list[msgspec.Raw]:
        """Return one day's records as undecoded JSON."""
        try:
            day = read_day(on_date, "on_date").isoformat()
        except ValueError as error:
            raise AirflowFailException(str(error)) from None
        records: list[msgspec.Raw] | None = self._request(REPORTS_PATH, {"onDate": day}, self._records_in)
        if records is None:
            raise self._unexpected(None, "list at result.reports")
        return records

    def get_newbuilding_name(self, newbuilding_id: int | str) -> str:
        """Return a building's name, or ``"Неизвестно"`` if Cian no longer knows it."""
        try:
            answer = self._request(NEWBUILDING_PATH, {"newbuildingId": newbuilding_id}, not_found=(400, 404))
        except CianNotFoundError:
            return UNKNOWN_NAME
        match answer:
            case {"result": {"newbuilding": dict(building)}}:
                return str(building.get("name") or UNKNOWN_NAME)
        raise self._unexpected(answer, f"result.newbuilding for building {newbuilding_id}")

    def test_connection(self) -> tuple[bool, str]:
        """Ask for today's records: as this cabinet or, with no ``account_id``, as each one in the connection."""
        try:
            account_ids = every_account_id(self.connection) if self.account_id is None else [self.account_id]
            for account_id in account_ids:
                with closing(CianHook(self.cian_conn_id, account_id, connection=self.connection)) as hook:
                    hook.get_raw_reports(datetime.now(MOSCOW).date())
        except AirflowException as error:
            return False, str(error)
        if len(account_ids) == 1:
            return True, "Connection successful"
        return True, f"Connection successful: {len(account_ids)} cabinets answered"

    def _request(
        self,
        path: str,
        params: Mapping[str, Any] | None,
        decode: Callable[[bytes], Any] = json.loads,
        not_found: tuple[int, ...] = (404,),
    ) -> Any:
        try:
            return self.get_conn().request("GET", path, params=params, decode=decode)
        except ValueError as error:
            raise AirflowFailException(f"{self.who}: {error}.") from None
        except UnsafeFolderError as error:
            raise AirflowException(str(error)) from None
        except HttpError as error:
            message = f"{self.who}: {without_phones(str(error))}"
            if error.status in (401, 403):
                raise CianAuthError(f"{message}. Check this cabinet's token.") from None
            if error.status in not_found:
                raise CianNotFoundError(message) from None
            raise AirflowException(message) from None

    def _records_in(self, body: bytes) -> list[msgspec.Raw]:
        records = split_records(body)
        if records is None:
            raise self._unexpected(json.loads(body), "list at result.reports, or it lists errors")
        return records

    def _unexpected(self, answer: object, expected: str) -> AirflowException:
        problem = f"{self.who}: Cian's answer has no {expected}"
        server_says = self.get_conn().message_in(answer)
        if server_says is None:
            return AirflowException(f"{problem}.")
        return AirflowException(f"{problem}: {server_says}")
