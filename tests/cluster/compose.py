"""docker-compose.yaml, as docker-compose itself reads it."""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

FILE = Path(__file__).parents[2] / "docker-compose.yaml"


def program(name):
    if found := shutil.which(name):
        return found
    if os.environ.get("CI"):
        pytest.fail(f"{name} isn't installed, and CI must test with it")
    pytest.skip(f"{name} isn't installed")


def new_secrets():
    names = ("XGEN_API_SECRET", "XGEN_JWT_SECRET", "XGEN_POSTGRES_PASSWORD", "XGEN_REDIS_PASSWORD")
    return {name: secrets.token_hex(32) for name in names} | {"XGEN_FERNET_KEY": Fernet.generate_key().decode()}


def config(**variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "-f", FILE, "config", "--format", "json"]
    environment = {"XGEN_UID": "1000", "XGEN_PROJECT": "/srv/releases", **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def services(**variables):
    done = config(**variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]
