"""Object stores that are not quite S3, through the real client libraries."""

import json
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from airflow.exceptions import AirflowException
from werkzeug import Request, Response
from werkzeug.serving import make_server

from airflow_provider_cian.destinations.files.remote import RemoteFolder
from airflow_provider_cian.operators.builder_reports import CianBuilderReportsOperator

DAY = "2026-03-01"
KEY = f"cian/111/run_0/{DAY}.json"
HTML = Response("<html>Please sign in</html>", content_type="text/html")


@contextmanager
def serving(application):
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture(scope="module")
def look_alike():
    """moto, except where `quirk(request)` gives another answer."""
    from moto.moto_server.werkzeug_app import create_backend_app

    moto, store = create_backend_app("s3"), SimpleNamespace()

    def application(environ, start_response):
        request = Request(environ)
        answer = store.quirk(request)
        if answer is None:
            return moto(environ, start_response)
        request.get_data()
        return answer(environ, start_response)

    with serving(application) as store.url:
        yield store


@pytest.fixture
def collect(cian, bucket, connect, look_alike, run_at):
    look_alike.quirk = lambda request: None
    place = {"endpoint_url": look_alike.url, "region_name": "us-east-1"}
    connect("look_alike", {"conn_type": "aws", "login": "made-up", "password": "made-up-key", "extra": place})
    options = {"date": DAY, "account_id": "111", "base_dir": "s3://look_alike@my-archive-bucket/cian"}
    return lambda **more: CianBuilderReportsOperator(task_id="t", **options, **more).execute(run_at(0))


def test_a_store_without_conditional_writes(cian, connect, bucket, look_alike, collect):
    refused = []

    def refuse_conditions(request):
        if "If-None-Match" not in request.headers:
            return None
        refused.append(request.path)
        return Response("<Error><Code>NotImplemented</Code><Message>No</Message></Error>", 501)

    look_alike.quirk = refuse_conditions
    collect()
    assert refused
    assert len(bucket.contents()[KEY].splitlines()) == 8
    connect("other", cian.connection())
    with pytest.raises(AirflowException, match="another cabinet"):
        collect(cian_conn_id="other")


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_stores_own_error_names_the_store(look_alike, collect, method):
    refusal = Response("<Error><Code>InvalidRequest</Code><Message>Not today</Message></Error>", 400)
    look_alike.quirk = lambda request: refusal if request.method == method else None
    with pytest.raises(AirflowException, match=r"the store failed at s3://look_alike@my-archive-bucket/cian/"):
        collect()


def test_an_empty_day_leaves_no_marker_for_a_file_that_the_store_made_up(cian, bucket, look_alike, collect):
    lies = [HTML]
    look_alike.quirk = lambda request: lies.pop() if lies and request.method == "HEAD" else None
    cian.set_reports("111", DAY, [])
    assert collect() is None
    assert (lies, bucket.contents()) == ([], {})


@pytest.mark.parametrize("earlier_file", [False, True])
def test_an_upload_that_was_not_kept_fails_the_task(cian, look_alike, collect, earlier_file):
    call = {"id": 1, "date": f"{DAY}T10:00:00"}
    cian.set_reports("111", DAY, [call])
    if earlier_file:
        collect()
    cian.set_reports("111", DAY, [call | {"id": 2}])  # A file of the same size.
    look_alike.quirk = lambda request: HTML if request.method == "PUT" and request.path.endswith(".json") else None
    with pytest.raises(AirflowException, match="does not have what was sent"):
        collect()


def test_a_removal_that_did_not_happen_fails_the_task(cian, look_alike, collect):
    collect()
    cian.set_reports("111", DAY, [])
    look_alike.quirk = lambda request: HTML if request.method == "DELETE" else None
    with pytest.raises(AirflowException, match="still has it"):
        collect()


class CloudStorage:
    """The calls of Cloud Storage's JSON API that gcsfs makes for small files."""

    def __init__(self, conflict_status):
        self.objects = {}
        self._conflict_status = conflict_status

    def __call__(self, environ, start_response):
        request = Request(environ)
        answer = self._upload(request) if request.method == "POST" else self._read(request)
        return answer(environ, start_response)

    def _upload(self, request):
        parts = request.get_data().split(f"\n--{request.mimetype_params['boundary']}".encode())
        metadata, content = (part.split(b"\n\n", 1)[1] for part in parts[:2])
        name = json.loads(metadata)["name"]
        if request.args.get("ifGenerationMatch") == "0" and name in self.objects:
            return Response('{"error": {"message": "It exists"}}', self._conflict_status)
        self.objects[name] = content
        return self._describe(name)

    def _read(self, request):
        name = request.path.partition("/o/")[2]
        if name not in self.objects:
            return Response("{}", 404 if name else 200)
        if request.args.get("alt") == "media":
            return Response(self.objects[name])
        return self._describe(name)

    def _describe(self, name):
        return Response(json.dumps({"bucket": "bucket", "name": name, "size": len(self.objects[name])}))


# gcsfs calls 412 FileExistsError, and gives any other refusal as an error of its own.
@pytest.mark.parametrize("conflict_status", [412, 409])
def test_gcsfs(conflict_status):
    from gcsfs.core import GCSFileSystem

    storage = CloudStorage(conflict_status)
    with serving(storage) as url:
        client = GCSFileSystem(project="made-up", token="anon", endpoint_url=url)
        folder = RemoteFolder("gs://bucket/cian", SimpleNamespace(path="bucket/cian", fs=client))
        assert folder.read("marker") is None
        folder.create("marker", b"first")
        folder.create("marker", b"second")
        with folder.replacing("day.json") as out:
            out.write(b"records")
    assert storage.objects == {"cian/marker": b"first", "cian/day.json": b"records"}
