"""A person's home directory with `login`, and an issuer whose replies a test writes."""

import json
import subprocess
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from . import product
from .faults.clock import Clock
from .provider import Browser
from .tokens import merged, now


class Laptop:
    def __init__(self, home, ca):
        self.home, self.ca, self.started = home, ca, []
        self.env = {"HOME": home, "BROWSER": "no-such-browser", "XDG_CONFIG_HOME": "relative"}
        self.config, self.state = home / ".config/pam-k8s-oidc/client.yaml", home / ".local/state/pam-k8s-oidc"
        self.kept = self.state / "work.json"

    def start(self, *words):
        command = [*product.launcher(self.env, preload=product.PRELOAD), product.COMMAND, *words]
        self.started.append(subprocess.Popen(command, cwd=self.home, umask=0, text=True, stdin=subprocess.DEVNULL,
                                             stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True))
        return self.started[-1]

    def run(self, *words):
        return finish(self.start(*words))

    def write(self, text):
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.config.write_text(text)

    def profile(self, url, client="bastion", **more):
        keys = {"name": "work", "hosts": "*", "issuerUrl": url, "clientId": client, "caFile": str(self.ca.file)}
        self.write(json.dumps({"version": 1, "profiles": [merged(keys, more)]}))

    def begin(self, *words):
        """Returns the process, its link, and the link's fields."""
        process = self.start("login", *words)
        assert "Sign in with your browser" in process.stderr.readline()
        link = process.stderr.readline().strip()
        return process, link, dict(parse_qsl(urlsplit(link).query))

    def expire(self, issuer):
        self.change_kept(idToken=issuer.token(exp=now() - 1))

    def change_kept(self, **changes):
        self.kept.write_text(json.dumps(merged(self.tokens(), changes)))

    def set_clock(self, host, offset):
        clock = Clock(host)
        clock.set(offset)
        self.env.update(clock.options["env"], LD_PRELOAD=" ".join(clock.options["preload"]))

    def follow_links(self, answer, *words):
        """Runs `login`. For each link's fields, `answer` gives the redirect's query. Returns status and output."""
        process, said = self.start("login", *words), ""
        for line in process.stderr:
            said += line
            if line.startswith("https://"):
                fields = dict(parse_qsl(urlsplit(line.strip()).query))
                come_back(self, fields, **answer(fields))
        status, rest = finish(process)
        return status, said + rest

    def tokens(self):
        return json.loads(self.kept.read_text())


def finish(process):
    out, err = process.communicate(timeout=30)
    return process.returncode, out + err


@pytest.fixture
def laptop(new_dir, ca):
    made = Laptop(new_dir("home"), ca)
    yield made
    for process in made.started:
        process.kill()
        process.communicate()


def come_back(laptop, fields, **query):
    query = urlencode({"state": fields["state"], "code": "the-code", **query})
    return Browser(laptop.ca).open(f"{fields['redirect_uri']}?{query}")


@pytest.fixture
def scripted(laptop, issuer):
    issuer.discovery.update({f"{name}_endpoint": f"{issuer.url}/{name}"
                             for name in ("authorization", "token", "revocation")})
    laptop.profile(issuer.url)
    return issuer


def sign_in(laptop, issuer, *words, refresh="first-refresh", **claims):
    process, _, fields = laptop.begin(*words)
    issuer.server.routes["/token"] = {"id_token": issuer.token(**{"nonce": fields["nonce"], **claims}),
                                      "refresh_token": refresh}
    come_back(laptop, fields)
    return finish(process)
