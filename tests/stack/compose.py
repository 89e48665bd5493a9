"""Runs the commands, settings and health checks of docker/compose.yaml with no Docker engine.

Only addresses and paths change: every host becomes loopback, every port a free one, and every
container's folders become folders of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.stack.services import LOOPBACK, free_ports, kill_family, wait_for

ROOT = Path(__file__).parents[2]
PORTS = ["5432", "6379", "8333", "8888", "9333", "9340", "5000", "8080", "8793"]


def read_config(folder):
    """What docker-compose makes of the file, with new secrets."""
    secrets = folder / "secrets.env"
    subprocess.run([ROOT / "docker/make-secrets", secrets], check=True, capture_output=True)
    command = ["docker-compose", "--env-file", secrets, "--file", ROOT / "docker/compose.yaml"]
    command += ["--profile", "*", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return json.loads(subprocess.check_output(command, env=environment))["services"]


class Compose:
    def __init__(self, folder, overrides):
        self.folder, self.overrides = folder, overrides
        self.services = read_config(folder)
        self.benchmarks = self.disk("benchmarks")
        *ports, self._spare_port = map(str, free_ports(len(PORTS) + 1))
        self.ports = dict(zip(PORTS, ports, strict=True))
        self.running = {}

    def url(self, port):
        return f"http://{LOOPBACK}:{self.ports[port]}"

    def disk(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def environment(self, name):
        own = self.services[name].get("environment", {})
        return (
            {
                "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
                "PYTHONPATH": str(ROOT),
                "HOME": str(self.disk(name)),
                "LANG": "C.UTF-8",
                "PGDATA": str(self.folder / "postgres"),
                "PGHOST": LOOPBACK,
                "PGPORT": self.ports["5432"],
                "AIRFLOW__CORE__HOSTNAME_CALLABLE": "tests.stack.host.loopback",
            }
            | {key: self._local(name, value) for key, value in own.items()}
            | self.overrides
        )

    def local_command(self, name):
        service = self.services[name]
        words = [*(service.get("entrypoint") or []), *service["command"]]
        return [self._local(name, word) for word in words]

    def start(self, *names):
        for name in names:
            command = self.local_command(name)
            if name == "postgres":
                command += ["-c", "unix_socket_directories="]
            with (self.folder / f"{name}.log").open("ab") as log:
                self.running[name] = subprocess.Popen(
                    command, stdout=log, stderr=log, start_new_session=True, **self._options(name)
                )

    def up(self, *names):
        self.start(*names)
        for name in names:
            wait_for(name, lambda name=name: self.is_healthy(name))

    def is_healthy(self, name):
        status = self.running[name].poll()
        if name == "setup" and status in (None, 0):
            return status == 0
        assert status is None, (self.folder / f"{name}.log").read_text()[-3000:]
        kind, *words = (self._local(name, w) for w in self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return not subprocess.run(command, capture_output=True, **self._options(name)).returncode

    def up_postgres(self):
        """With what the image's entry point does before the command."""
        options = self._options("postgres")
        settings = options["env"]
        user, password = settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"]
        (self.folder / "password").write_text(password)
        if options["user"]:
            shutil.chown(self.disk("postgres"), options["user"])
        initdb = ["initdb", "--no-sync", "-A", "scram-sha-256", "-U", user]
        subprocess.run([*initdb, f"--pwfile={self.folder / 'password'}"], check=True, **options)
        self.up("postgres")
        scripts = [one for one in self.services["postgres"]["volumes"] if one["type"] == "bind"]
        statements = [f"CREATE DATABASE {settings['POSTGRES_DB']};"]
        statements += [Path(script["source"]).read_text() for script in scripts]
        subprocess.run(
            ["psql", "-v", "ON_ERROR_STOP=1", "-U", user, "postgres"],
            input="\n".join(statements).encode(),
            env=settings | {"PGPASSWORD": password},
            check=True,
        )

    def kill(self, name):
        kill_family(self.running.pop(name))

    def down(self):
        for name in reversed(list(self.running)):
            if name == "postgres":  # Killed, it would leave its shared memory behind.
                self.running[name].terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.running[name].wait(10)
            self.kill(name)

    def _options(self, name):
        user = "nobody" if name == "postgres" and os.geteuid() == 0 else None
        return {"env": self.environment(name), "cwd": self.disk(name), "user": user}

    def _local(self, name, text):
        # Both workers' log servers are on one host here, so they cannot have one port.
        ports = self.ports | ({"8793": self._spare_port} if name == "worker" else {})
        text = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: ports[port[0]], text)
        text = re.sub(rf"\b({'|'.join(self.services)})(?=:\d)|0\.0\.0\.0", LOOPBACK, text)
        paths = {"/state": self.disk(name), "/data": self.disk(name)}
        paths |= {"/benchmarks": self.benchmarks, "/opt/seqbench": ROOT}
        text = re.sub(rf"(?<![\w/])({'|'.join(paths)})\b", lambda path: str(paths[path[0]]), text)
        return text.replace("$$", "$")
