"""What a user of dlt would write: fetch at Cian's pace, and replace each cabinet-day with a merge key."""

import functools
import time

import dlt
import requests
from probe import ARGUMENTS, measure

INTERVAL_SECONDS = 0.11
COPIED = {
    "newbuilding_id": "newbuildingId",
    "action_type": "actionType",
    "searcher_phone": "searcherPhone",
    "searcher_ct_phone": "searcherCtPhone",
    "builder_user_ct_phone": "builderUserCtPhone",
    "builder_user_phone": "builderUserPhone",
    "builder_sip_uri": "builderSipUri",
    "call_duration": "callDuration",
    "tariff_price": "tariffPrice",
    "auction_bet": "auctionBet",
    "cashback_spent": "cashbackSpent",
    "billing_price": "billingPrice",
    "has_claim": "hasClaim",
}
TYPES = {"date": "date", "datetime": "timestamp", "auction_bet": "double", "billing_price": "double"}


class Cian:
    def __init__(self):
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Bearer {ARGUMENTS['token']}"
        self.last_sent = 0

    def get(self, method, **params):
        time.sleep(max(0, self.last_sent + INTERVAL_SECONDS - time.monotonic()))
        self.last_sent = time.monotonic()
        answer = self.session.get(f"{ARGUMENTS['url']}/v1/{method}/", params=params, timeout=60)
        answer.raise_for_status()
        return answer.json()["result"]


cian = Cian()


@functools.cache
def name_of(building_id):
    return cian.get("get-newbuilding", newbuildingId=building_id)["newbuilding"]["name"]


def row_of(record, day):
    return {column: record[key] for column, key in COPIED.items()} | {
        "id": str(record["id"]),
        "account_id": ARGUMENTS["cabinet"],
        "newbuilding_name": name_of(record["newbuildingId"]),
        "date": day,
        "datetime": f"{record['date'][:19]}+03:00",
        "is_targeted": (record["billingPrice"] or 0) > 0,
    }


@dlt.resource(
    write_disposition="merge",
    merge_key=("account_id", "date"),
    columns={name: {"data_type": kind} for name, kind in TYPES.items()},
)
def calls():
    for day in ARGUMENTS["days"]:
        yield [row_of(record, day) for record in cian.get("get-builder-reports", onDate=day)["reports"]]


def load(resource, dataset):
    pipeline = dlt.pipeline(dataset, destination=dlt.destinations.postgres(ARGUMENTS["database"]), dataset_name=dataset)
    pipeline.run(resource, loader_file_format="csv")  # CSV is loaded with COPY, which is dlt's fast way.


# dlt imports much of itself only when it runs, which takes seconds. A first small load keeps that out of its time.
load(dlt.resource([{"key": 1}], name="warm_up", write_disposition="merge", merge_key="key"), "warm_up")
measure(lambda: load(calls, "peer"))
