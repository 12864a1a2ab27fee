"""The embedded server's own AIRFLOW_HOME: its settings, keys and passwords, all readable by the owner alone."""

import base64
import json
import os
import re
import secrets
import sys
import sysconfig
from collections.abc import Iterable
from configparser import ConfigParser
from dataclasses import dataclass
from pathlib import Path

from xgen_core.errors import InputError

HOST = "127.0.0.1"
ADMIN = "admin"

# Written once, so that edits to airflow.cfg last. Airflow's own defaults are sized for a cluster.
TUNING = {
    "scheduler": {
        "scheduler_heartbeat_sec": "2",
        # Tasks are forked from a process that has done their imports.
        "mp_start_method": "spawn" if sys.platform == "darwin" else "forkserver",
        "mp_forkserver_preload": "airflow.executors.local_executor,xgen_airflow.preload",
    },
    "core": {
        # Each slot is a resident process, and one stage already uses every core.
        "parallelism": "2",
        # With a larger pool, tasks would wait in the executor's queue, which ignores priority and times out.
        "default_pool_task_slot_count": "2",
        "dags_are_paused_at_creation": "False",
        "min_serialized_dag_update_interval": "0",
    },
    "dag_processor": {"parsing_processes": "1", "min_file_process_interval": "10", "refresh_interval": "60"},
    "logging": {
        "colored_console_log": "False",
        "dag_processor_log_target": "stdout",
        # These write at every request and every parse.
        "namespace_levels": "http.access=WARNING airflow.serialization=WARNING airflow.models.dag=WARNING "
        "airflow.dag_processing=WARNING",
    },
    "workers": {
        "min_heartbeat_interval": "1",  # A finished task can hold its slot until the next beat.
        # The API server shares its cores with the training.
        "execution_api_timeout": "30",
        "max_failed_heartbeats": "15",
    },
}


@dataclass(frozen=True)
class Home:
    """The folder PROJECT/.xgen/airflow."""

    project: Path

    @property
    def folder(self) -> Path:
        return self.project / ".xgen" / "airflow"

    @property
    def passwords_file(self) -> Path:
        return self.folder / "passwords.json"

    @property
    def server_log(self) -> Path:
        return self.folder / "server.log"

    def create(self) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def configure(self, port: int, approvers: Iterable[str]) -> dict[str, str]:
        """Write the settings and return each login's password. Keys and passwords outlive a restart."""
        roles = {**dict.fromkeys(map(_login_name, approvers), "user"), ADMIN: "admin"}
        self._write_settings(port, roles)
        known = json.loads(self.passwords_file.read_text()) if self.passwords_file.exists() else {}
        passwords = {user: known.get(user) or secrets.token_urlsafe(15) for user in roles}
        _write_private(self.passwords_file, json.dumps(passwords, indent=2))
        return passwords

    def environment(self) -> dict[str, str]:
        """Ours, less any Airflow setting: those belong to another installation, and would override airflow.cfg."""
        kept = {name: value for name, value in os.environ.items() if not re.match("AIRFLOW_(_|CONFIG$)", name)}
        path = os.pathsep.join([sysconfig.get_path("scripts"), kept.get("PATH", os.defpath)])
        # Tasks report to the API server over HTTP, which must not be sent to a proxy.
        direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), HOST]))
        return {**kept, "AIRFLOW_HOME": str(self.folder), "PATH": path, "no_proxy": direct, "NO_PROXY": direct}

    def _write_settings(self, port: int, roles: dict[str, str]) -> None:
        path = self.folder / "airflow.cfg"
        settings = ConfigParser(interpolation=None)
        settings.read_dict(TUNING)
        settings.read_dict(_new_keys())
        settings.read(path, encoding="utf-8")
        for section, options in self._fixed_settings(port, roles).items():
            settings.read_dict({section: {name: value.replace("%", "%%") for name, value in options.items()}})
        path.touch(mode=0o600)
        with path.open("w", encoding="utf-8") as file:
            settings.write(file)

    def _fixed_settings(self, port: int, roles: dict[str, str]) -> dict[str, dict[str, str]]:
        url = f"http://{HOST}:{port}"
        return {
            "core": {
                "dags_folder": str(self.project / "dags"),
                "executor": "LocalExecutor",
                "load_examples": "False",
                "hostname_callable": "socket.gethostname",  # The default asks DNS, which can take seconds.
                "execution_api_server_url": f"{url}/execution/",
                "simple_auth_manager_all_admins": "False",
                "simple_auth_manager_users": ",".join(f"{user}:{role}" for user, role in roles.items()),
                "simple_auth_manager_passwords_file": str(self.passwords_file),
            },
            "api": {"host": HOST, "port": str(port), "base_url": url, "workers": "1"},
        }


def _login_name(approver: str) -> str:
    if re.search("[,:$]", approver):
        raise InputError(
            f'approval.approvers: embedded Airflow can have no login "{approver}". Use a name without , : or $.'
        )
    return approver


def _new_keys() -> dict[str, dict[str, str]]:
    return {
        "core": {"fernet_key": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()},
        "api": {"secret_key": secrets.token_hex(32)},
        "api_auth": {"jwt_secret": secrets.token_hex(64)},
    }


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text + "\n", encoding="utf-8")
