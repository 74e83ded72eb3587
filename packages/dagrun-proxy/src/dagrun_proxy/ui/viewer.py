"""Who is looking, and what of the cluster they may see."""

from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.common.db.common import SessionDep
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel
from fastapi import Depends, HTTPException

from dagrun_proxy.status.aliases import Alias, gather_aliases
from dagrun_proxy.ui.tables import read_collectors, read_dags


class Viewer:
    """A logged-in user. `dags` and `aliases` hold only what they may read."""

    def __init__(self, user: GetUserDep, session: SessionDep) -> None:
        self._user = user
        self.session = session
        readable = get_auth_manager().get_authorized_dag_ids(user=user)
        dags = read_dags(session)
        self.dags = dags.keys() & readable
        self.collectors = read_collectors(session, dags, readable)
        aliases = gather_aliases(dags, self.collectors)
        self.aliases = {name: alias for name, alias in aliases.items() if self._may_see(alias)}

    def _may_see(self, alias: Alias) -> bool:
        if alias.dag:
            return alias.name in self.dags
        # Without a proxy DAG, an alias is only a line in its collector's settings, even if another DAG has its name.
        return alias.collector is not None and alias.collector.is_visible

    def may_read(self, entity: DagAccessEntity, dag_id: str | None = None) -> bool:
        team = DagModel.get_team_name(dag_id, session=self.session) if dag_id else None
        details = DagDetails(id=dag_id, team_name=team)
        return get_auth_manager().is_authorized_dag(
            method="GET", access_entity=entity, details=details, user=self._user
        )

    def require(self, entity: DagAccessEntity, dag_id: str | None = None) -> None:
        if not self.may_read(entity, dag_id):
            what = "DAG runs" if entity is DagAccessEntity.RUN else "task instances"
            raise HTTPException(403, f"You may not read the {what} that this page is about.")


ViewerDep = Annotated[Viewer, Depends()]
