"""Register the page with Airflow. Workers load this too, so the page itself is imported on its first request."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

MOUNT = "/dagrun-proxy"
_ICON = (
    "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='none' stroke='{}' stroke-width='2' "
    "stroke-linecap='round' stroke-linejoin='round'><circle cx='4.5' cy='12' r='2.5'/>"
    "<path d='M7 12h5m-2-2.5 2.5 2.5-2.5 2.5'/><rect x='15' y='6' width='7' height='12' rx='2'/></svg>"
)
_ICONS = {
    "icon": "data:image/svg+xml," + quote(_ICON.format("#6f89b0")),
    "icon_dark_mode": "data:image/svg+xml," + quote(_ICON.format("#e4e4e7")),
}
# Chosen by a field rather than by the operator's name, so that the sensor's subclasses count too.
_ON_SENSORS = {"destination": "task_instance", "applies_to": {"task.template_fields": ["external_dag_id"]}}

# Each `href` is relative, so that the browser puts Airflow's path prefix before it.
_PAGE: Any = {"name": "Proxies", "destination": "nav", "url_route": "proxies", "href": "dagrun-proxy/", **_ICONS}
_SENSOR_TAB: Any = {
    "name": "Why waiting?",
    "url_route": "why-waiting",
    # Airflow 3.1 does not encode the run id, whose "+" survives only in a path.
    "href": "dagrun-proxy/sensor/{DAG_ID}/{TASK_ID}/{RUN_ID}?map_index={MAP_INDEX}",
    **_ON_SENSORS,
    **_ICONS,
}
# On a laptop's screen Airflow 3.4 folds the tab into a menu. This button in the task's header stays in sight.
_SENSOR_BUTTON: Any = {
    "name": "Why waiting?",
    "action_type": "link",
    "href": "dags/{DAG_ID}/runs/{RUN_ID}/tasks/{TASK_ID}/mapped/{MAP_INDEX}/plugin/why-waiting",
    **_ON_SENSORS,
    **_ICONS,
}


class LazyPage:
    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from dagrun_proxy.ui.app import app

        await app(scope, receive, send)


class AddSlash:
    """A mounted app gets only the paths below its own. Airflow's UI would answer the bare one with "not found"."""

    def __init__(self, app: "ASGIApp") -> None:
        self._app = app

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["type"] == "http" and scope["path"] == scope.get("root_path", "").rstrip("/") + MOUNT:
            scope = {**scope, "path": scope["path"] + "/"}
        await self._app(scope, receive, send)


class DagRunProxyPlugin(AirflowPlugin):
    name = "dagrun_proxy"

    def __init__(self) -> None:
        self.fastapi_apps = [{"name": "DAG run proxy", "app": LazyPage(), "url_prefix": MOUNT}]
        self.fastapi_root_middlewares = [{"name": "DAG run proxy", "middleware": AddSlash}]
        self.external_views = [_PAGE, _SENSOR_TAB]
        self.ui_actions = [_SENSOR_BUTTON]
