"""The files in deploy/, validated by their own tools and run as plain processes."""

import json
import os
import re
import subprocess
from functools import partial
from urllib.parse import urlencode

import psutil
import pytest
import yaml

from steelyard import errors
from steelyard_service.cli import app
from tests.helpers.in_process_service import fetch_url
from tests.helpers.problems import (
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    answer_queries,
    evaluate_quadratics,
    make_design_table,
)
from tests.helpers.processes import (
    REPOSITORY_ROOT,
    STEELYARD_EXECUTABLE,
    ServiceProcesses,
    find_executable,
    find_free_port,
    is_listening,
    kill_process,
    run_command,
    wait_until,
)

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
ALERTS_PATH = DEPLOY_DIRECTORY / "prometheus/alerts.yml"
COMPOSE_SECRETS = {
    "REDIS_PASSWORD": "for-redis",
    "GRAFANA_PASSWORD": "for-grafana",
    "STEELYARD_TOKEN": ServiceProcesses.token,
}


@pytest.fixture(scope="module")
def compose_services():
    command = (find_executable("docker-compose"), "--profile", "*", "config", "--format", "json")
    output = run_command(*command, cwd=DEPLOY_DIRECTORY, env=os.environ | COMPOSE_SECRETS)
    return json.loads(output)["services"]


def test_compose_references_existing_files_and_targets(compose_services):
    dockerfile = (DEPLOY_DIRECTORY / "Dockerfile").read_text()
    for service in compose_services.values():
        assert "image" in service or f" AS {service['build']['target']}\n" in dockerfile
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or (DEPLOY_DIRECTORY / volume["source"]).exists()


def test_dockerfile_passes_hadolint():
    assert run_command(find_executable("hadolint"), DEPLOY_DIRECTORY / "Dockerfile") == ""


def test_kubernetes_manifests_match_schemas_and_cli():
    paths = sorted(DEPLOY_DIRECTORY.glob("kubernetes/*.yaml"))
    resources = [resource for path in paths for resource in yaml.safe_load_all(path.read_text())]
    output = run_command(find_executable("kubernetes-validate"), "--strict", *paths)
    assert output.count(" passed for ") == len(resources)
    deployments = [resource for resource in resources if resource["kind"] == "Deployment"]
    assert len(deployments) == 4
    for deployment in deployments:
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        command_name, *arguments = container["args"]
        command = app.commands[command_name]
        command.make_context(command_name, arguments)
        known_variables = {option.envvar for option in command.params}
        known_variables |= {"STEELYARD_TOKEN", "OMP_NUM_THREADS"}
        assert {variable["name"] for variable in container["env"]} <= known_variables


def test_every_alert_has_passing_promtool_test():
    test_path = DEPLOY_DIRECTORY / "prometheus/alerts_test.yml"
    assert "SUCCESS" in run_command(find_executable("promtool"), "test", "rules", test_path)
    [group] = yaml.safe_load(ALERTS_PATH.read_text())["groups"]
    tests = yaml.safe_load(test_path.read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    fired_alerts = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired_alerts == {rule["alert"] for rule in group["rules"]}


def start_server(processes, port, *command):
    """Start a command that is killed with `processes`, and wait until it listens on `port`."""
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    processes.callback(kill_process, process)
    wait_until(lambda: is_listening(port))


def start_compose_services(processes, compose_services):
    """Run Compose's commands with their environment, on loopback and on free ports."""
    redis_port = find_free_port()
    redis_command = [
        argument.replace("/etc", str(DEPLOY_DIRECTORY))
        for argument in compose_services["redis"]["command"]
    ]
    redis_options = ("--bind", "127.0.0.1", "--port", redis_port, "--dir", processes.directory)
    start_server(processes, redis_port, *redis_command, *redis_options)
    replacements = {
        "0.0.0.0": "127.0.0.1",
        "50051": processes.grpc_port,
        "8765": processes.http_port,
    }
    for service in (compose_services["worker"], compose_services["front"]):
        arguments = [str(replacements.get(argument, argument)) for argument in service["command"]]
        environment = {
            name: value.replace("redis:6379", f"127.0.0.1:{redis_port}")
            for name, value in service["environment"].items()
        }
        process = psutil.Popen(
            [STEELYARD_EXECUTABLE, *arguments], env=os.environ | environment, stdout=subprocess.PIPE
        )
        processes.callback(kill_process, process)
        assert b"ready" in process.stdout.readline()


def start_prometheus(processes, metrics_secret):
    """Start Prometheus with the deployment's configuration, and return its port."""
    directory = processes.directory
    (directory / "secret").write_text(metrics_secret)
    config = (DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text()
    for original, replacement in {
        "15s": "500ms",
        "alerts.yml": str(ALERTS_PATH),
        "/run/secrets/metrics-token": str(directory / "secret"),
        "front:8765": f"127.0.0.1:{processes.http_port}",
    }.items():
        assert original in config
        config = config.replace(original, replacement)
    (directory / "prometheus.yml").write_text(config)
    port = find_free_port()
    start_server(
        processes,
        port,
        find_executable("prometheus"),
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/series",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    return port


def query_prometheus(port, expression):
    """Return the values of an instant query, without NaN. There are none during startup."""
    query = urlencode({"query": expression.replace("$__rate_interval", "5m")})
    status, text = fetch_url(f"http://127.0.0.1:{port}/api/v1/query?{query}")
    assert status in (200, 503), text
    samples = json.loads(text)["data"]["result"] if status == 200 else []
    return [float(sample["value"][1]) for sample in samples if sample["value"][1] != "NaN"]


def generate_traffic(client):
    """Submit three answers, run four evaluations and cause one error. Return the table session."""
    session = client.create_session(TABLE_SPEC, make_design_table(20))
    assert len(answer_queries(session, 3)) == 3
    client.create_session(SLOW_SIMULATOR_SPEC).run_simulator(evaluate_quadratics)
    with pytest.raises(errors.NotFoundError):
        client.get_session("none")
    return session


@pytest.mark.timeout(400)
def test_prometheus_scrapes_every_dashboard_and_alert_series(compose_services, tmp_path):
    with ServiceProcesses(tmp_path) as processes:
        start_compose_services(processes, compose_services)
        client = processes.enter_context(processes.create_client())
        metrics_secret = client.create_token("metrics").secret
        query_values = partial(query_prometheus, start_prometheus(processes, metrics_secret))

        def wait_for_value(expression, expected):
            wait_until(lambda: query_values(expression) == [expected])

        # A rate needs traffic between two scrapes.
        generate_traffic(client)
        wait_for_value("sum(steelyard_answers_total)", 3)
        session = generate_traffic(client)
        wait_for_value("sum(steelyard_answers_total)", 6)
        wait_for_value("steelyard_leases_total", 8)
        wait_for_value('steelyard_evaluations_total{outcome="succeeded"}', 8)
        wait_for_value("sum(steelyard_workers)", 2)
        wait_for_value("steelyard_store_up", 1)
        dashboard = json.loads((DEPLOY_DIRECTORY / "grafana/dashboard.json").read_text())
        for panel in dashboard["panels"]:
            wait_until(partial(query_values, panel["targets"][0]["expr"]))
        assert query_values("ALERTS") == []

        _, metrics_text = fetch_url(f"{processes.http_url}/metrics", metrics_secret)
        run_command(find_executable("promtool"), "check", "metrics", input=metrics_text)
        assert session.id not in metrics_text
        for selector in re.findall(r"steelyard_\w+(?:\{.*?\})?", ALERTS_PATH.read_text()):
            assert query_values(selector), selector
