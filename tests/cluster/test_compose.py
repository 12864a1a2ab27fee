import pytest

from tests.cluster.compose import config, new_secrets, services


def test_the_file_is_valid_with_health_checks_and_one_port_on_loopback():
    found = services(**new_secrets())
    assert [name for name, service in found.items() if "healthcheck" not in service] == ["setup"]
    ports = [(name, port["host_ip"]) for name, service in found.items() for port in service.get("ports", [])]
    assert ports == [("api-server", "127.0.0.1")]


@pytest.mark.parametrize("secret", sorted(new_secrets()))
def test_no_secret_has_a_default(secret):
    done = config(**new_secrets() | {secret: ""})
    assert done.returncode != 0
    assert secret in done.stderr
