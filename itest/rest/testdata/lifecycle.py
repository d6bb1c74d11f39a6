"""Drives a connector through its lifecycle with kafka-connect-py: lifecycle.py URL USER:PASSWORD CONFIG_JSON TOPIC"""
import json
import sys
import time

from kafka_connect import KafkaConnect
from requests import HTTPError

url, auth, config, topic = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), sys.argv[4]
connect, name = KafkaConnect(url, auth=auth), config["name"]


def get_state():
    return connect.get_connector_status(name)["connector"]["state"]


def wait_until_topic_listed():
    deadline = time.time() + 90
    while topic not in connect.list_connector_topics(name)[name]["topics"]:
        assert time.time() < deadline, connect.get_connector_status(name)
        time.sleep(0.1)


assert connect.get_cluster_info()["kafka_cluster_id"]
assert config["connector.class"] in [plugin["class"] for plugin in connect.list_connector_plugins()]
assert connect.validate_connector_config("PostgresConnector", config)["error_count"] == 0
assert connect.validate_connector_config("PostgresConnector", {**config, "database.port": "x"})["error_count"] == 1

assert connect.list_connectors() == []
assert connect.create_connector({"name": name, "config": config})["type"] == "source"
assert connect.list_connectors() == [name]
wait_until_topic_listed()
assert connect.list_connectors(expand="info")[name]["info"] == connect.get_connector(name)
assert name in connect.list_connectors(expand="status", state="running")
assert connect.list_connector_tasks(name)[0]["id"] == {"connector": name, "task": 0}
assert connect.get_connector_task_status(name, 0)["state"] == "RUNNING"

connect.pause_connector(name)
assert get_state() == "PAUSED"
connect.reset_connector_topics(name)
assert connect.list_connector_topics(name)[name]["topics"] == []
connect.stop_connector(name)
assert get_state() == "STOPPED"
connect.resume_connector(name)
assert get_state() == "RUNNING"

changed = {**connect.get_connector_config(name), "tombstones.on.delete": "false"}
assert connect.update_connector(name, changed)["config"] == changed
connect.restart_connector(name)
assert connect.restart_connector(name, include_tasks=True)["connector"]["state"] == "RESTARTING"
connect.restart_connector_task(name, 0)
assert get_state() == "RUNNING"

connect.delete_connector(name)
assert connect.list_connectors() == []
try:
    connect.get_connector(name)
    raise AssertionError("the connector still exists")
except HTTPError as error:
    assert error.response.status_code == 404
