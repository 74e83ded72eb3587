"""Paced, retried requests for one cabinet."""

from __future__ import annotations

import hashlib
import json
import weakref
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import date, datetime
from time import sleep
from typing import TYPE_CHECKING, Any

from .. import CONNECTION_FORM, DEFAULT_HOST
from .._compat import AirflowException, AirflowFailException, BaseHook, Connection
from ..accounts import accounts_of, label_of, resolve_token
from ..days import parse_day
from ..pacing import Pace
from ..privacy import without_phones
from ..reports import error_message, split_records
from ..schema import UNKNOWN_NAME
from ..values import MOSCOW

if TYPE_CHECKING:
    import msgspec

    from .._http.client import JsonClient

REPORTS_PATH = "/v1/get-builder-reports/"
NEWBUILDING_PATH = "/v1/get-newbuilding/"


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

    def get_conn(self) -> JsonClient:
        # Not at the top: httpx loads rich and click, which would slow the parsing of every DAG file.
        from .._http import Retry, endpoint_from
        from .._http.client import JsonClient

        if self._client is None:
            self._token = resolve_token(self.connection, self.account_id)
            try:
                endpoint = endpoint_from(self.connection, default_scheme="https", default_host=DEFAULT_HOST)
                self.token_key = (endpoint.base_url, hashlib.sha256(self._token.encode()).hexdigest())
                self._client = JsonClient(
                    endpoint,
                    headers={"Authorization": f"Bearer {self._token}"},
                    retry=Retry(sleep=sleep),
                    before_attempt=Pace(self.token_key).wait_for_turn,
                    redact=without_phones,
                )
            except ValueError as error:
                raise AirflowFailException(f"Connection {self.cian_conn_id!r}: {error}.") from None
            weakref.finalize(self, self._client.close)  # Few callers close a hook.
        return self._client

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
        parts = (answer, answer.get("result")) if isinstance(answer, dict) else ()
        if any(isinstance(part, dict) and part.get("errors") for part in parts):
            raise self._unexpected(answer, "result free of errors")
        return answer

    def get_builder_reports(self, on_date: str | date) -> list[dict[str, Any]]:
        """Return one day's calls and chats, as Cian sends them."""
        return [json.loads(bytes(record)) for record in self.get_raw_reports(on_date)]

    def get_raw_reports(self, on_date: str | date) -> list[msgspec.Raw]:
        """Return one day's records as undecoded JSON."""
        day = parse_day(on_date, "on_date").isoformat()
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
            account_ids = [self.account_id]
            if self.account_id is None and (accounts := accounts_of(self.connection)):
                account_ids = [None] * bool(self.connection.password) + [account.id for account in accounts]
            for account_id in account_ids:
                hook = CianHook(self.cian_conn_id, account_id, connection=self.connection)
                try:
                    hook.get_raw_reports(datetime.now(MOSCOW).date())
                finally:
                    hook.close()
        except AirflowException as error:
            return False, str(error)
        checked = f": {len(account_ids)} cabinets answered" if len(account_ids) > 1 else ""
        return True, f"Connection successful{checked}"

    def _request(
        self,
        path: str,
        params: Mapping[str, Any] | None,
        decode: Callable[[bytes], Any] = json.loads,
        not_found: tuple[int, ...] = (404,),
    ) -> Any:
        from .._http import HttpError

        try:
            return self.get_conn().request("GET", path, params=params, decode=decode)
        except ValueError as error:
            raise AirflowFailException(f"{self.who}: {error}.") from None
        except HttpError as error:
            message = f"{self.who}: {without_phones(str(error))}"
            if error.status in (401, 403):
                raise CianAuthError(f"{message}. Check this cabinet's token.") from None
            raise (CianNotFoundError if error.status in not_found else AirflowException)(message) from None

    def _records_in(self, body: bytes) -> list[msgspec.Raw]:
        records = split_records(body)
        if records is None:
            raise self._unexpected(json.loads(body), "list at result.reports, or it lists errors")
        return records

    def _unexpected(self, answer: object, expected: str) -> AirflowException:
        said = _explain(self._token, answer)
        reason = f": {' '.join(said.split()):.300}" if said else "."
        return AirflowException(f"{self.who}: Cian's answer has no {expected}{reason}")

    @property
    def who(self) -> str:
        """How a message names this connection and cabinet."""
        return f"Connection {self.cian_conn_id!r}" + (f", cabinet {self.label!r}" if self.label else "")


def _explain(token: str, answer: object) -> str:
    # The token goes first: blanking out a run of its digits would leave the rest of it unrecognised.
    return without_phones((error_message(answer) or "").replace(token, "***"))
