"""Dagster's GraphQL API, with many questions to a request."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dagrun_proxy.hooks.paging import batches
from dagrun_proxy.origins.server import Addresses, Server

MOST_QUESTIONS = 50


class Variable(NamedTuple):
    type: str
    value: object


class Question(NamedTuple):
    """One top-level field of a query. Users' text goes in `variables`, never in `field`."""

    field: str
    variables: Mapping[str, Variable] = {}


class DagsterApi(Server):
    product = "Dagster"
    hosted_domains = (".dagster.cloud", ".dagster.plus")

    def addresses_of(self, host: str) -> Addresses:
        root = host.removesuffix("/graphql")
        return Addresses(api=root, ui=root)

    def token_headers(self, token: str) -> dict[str, str]:
        return {"Dagster-Cloud-Api-Token": token}

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        """Return an answer for each question, in order. An error anywhere is raised, even beside some data."""
        answers = []
        for batch in batches(questions, MOST_QUESTIONS):
            answers += self._ask_at_once(batch)
        return answers

    def _ask_at_once(self, questions: Sequence[Question]) -> list[Any]:
        body = self.convert(self.request("POST", "/graphql", json=_query_of(questions)), dict[str, Any])
        if body.get("errors"):
            raise self.refusal_in(body)
        data = self.convert(body.get("data"), dict[str, Any])
        answers = [data.get(f"q{number}") for number in range(len(questions))]
        for answer in answers:
            # A field named ...OrError gives its error as data.
            if isinstance(answer, dict) and "message" in answer:
                raise self.refusal_in(answer)
        return answers


def _query_of(questions: Sequence[Question]) -> dict[str, object]:
    """Join questions into one query, with a prefix that keeps each one's names apart."""
    fields = []
    declarations = []
    values = {}
    for number, question in enumerate(questions):
        prefix = f"q{number}"
        fields.append(f"{prefix}: {question.field.replace('$', f'${prefix}_')}")
        for name, variable in question.variables.items():
            declarations.append(f"${prefix}_{name}: {variable.type}")
            values[f"{prefix}_{name}"] = variable.value
    signature = f"({', '.join(declarations)})" if declarations else ""
    return {"query": f"query DagrunProxy{signature} {{ {' '.join(fields)} }}", "variables": values}
