"""A host that has the module installed: its config, its PAM stack, and the ways to log in to it.

    def test_expired(host, issuer):
        host.trust(issuer.source())
        host.login(issuer.token()).expect("ok", account="guest")
        host.login(issuer.token(exp=1)).expect("expired")

Every way of running the product takes the options of product.launcher: env, uid, under and sandbox.
"""

import json
import os
from pathlib import PurePath

import yaml

from . import audit, product
from .pam import Handle
from .system import need_program, run

ACCOUNT = "guest"
SERVICE = "sshd"


class Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


Dumper.add_multi_representer(PurePath, lambda dumper, path: dumper.represent_str(str(path)))


def to_yaml(value):
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, width=1 << 20)


class Host:
    """`dir` holds `config`, `cache` and `state`, and may be used for any other file. All users can read it."""

    def __init__(self, directory, driver):
        self.dir, self.driver = directory, driver
        self.config, self.cache, self.state = directory / "k8s_oidc.yaml", directory / "cache", directory / "state"
        self.cache.mkdir()
        self.state.mkdir(mode=0o700)
        self.stack(f"auth required {self.module()}", f"account required {self.module()}")

    def write(self, name, content, mode=0o644):
        """Writes text or bytes as they are, and anything else as YAML. Returns the path."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content if isinstance(content, (str, bytes)) else to_yaml(content)))
        path.chmod(mode)
        return path

    def drop_in(self, name, content):
        return self.write(self.config.with_suffix(".d") / name, content)

    def configure(self, cache=None, **keys):
        """Writes a config with these top-level keys, plus `version`, `cache.dir`, `stateDir` and `timeout`.

        The timeout is long, so that a busy machine fails no test.
        """
        self.write(self.config, {"version": 1, "timeout": "20s", "cache": {"dir": self.cache, **(cache or {})},
                                 "stateDir": self.state, **keys})

    def trust(self, *sources, account=ACCOUNT, **keys):
        """Writes a config that gives everyone from these sources the role `user`: `account` on any service.

        A source with `audiences` is a cluster. `keys` add to or replace top-level keys.
        """
        lists = {}
        for source in sources:
            lists.setdefault("clusters" if "audiences" in source else "issuers", []).append(source)
        bindings = [{"from": source["name"], "everyone": True, "roles": ["user"]} for source in sources]
        roles = {"user": {"services": ["*"], "accounts": [account]}}
        self.configure(**{**lists, "bindings": bindings, "roles": roles, **keys})

    def age_cache(self, seconds):
        """Makes all that is in the cache, pauses included, this much older."""
        for path in self.cache.iterdir():
            os.utime(path, (path.stat().st_mtime - seconds,) * 2)

    def module(self, *arguments):
        """The module's path and arguments, for a line of a PAM stack."""
        return " ".join([str(product.MODULE), f"config={self.config}", *arguments])

    def stack(self, *lines):
        """Replaces the PAM stack, which serves every service. At first it is the module alone."""
        self.write("pam.d/other", "\n".join(lines) + "\n")

    def pam(self, user=ACCOUNT, service=SERVICE, timeout=60, preload=(), **options):
        """A pam.Handle, for several calls on one handle: `with host.pam() as pam: pam.authenticate(token)`."""
        launcher = product.launcher(preload=[*product.PRELOAD, *map(str, preload)], **options)
        return Handle([*launcher, self.driver, self.dir / "pam.d", service, user], timeout)

    def login(self, *answers, rhost=None, **options):
        """One pam_authenticate in a fresh process. Returns a pam.Result. `options` are those of pam()."""
        with self.pam(**options) as pam:
            if rhost:
                pam.set_rhost(rhost)
            return pam.authenticate(*answers)

    def pamtester(self, *answers, user=ACCOUNT, service=SERVICE, operations=("authenticate",), **options):
        """Runs pamtester on the stack. Returns a CompletedProcess, with the parsed audit lines in `decisions`."""
        program = need_program("pamtester")
        if "libpam_wrapper.so" not in run(need_program("ldconfig", "libc-bin"), "-p").stdout:
            need_program("libpam_wrapper.so", "libpam-wrapper")
        env = {"PAM_WRAPPER": "1", "PAM_WRAPPER_SERVICE_DIR": self.dir / "pam.d", "PAM_WRAPPER_DEBUGLEVEL": "2",
               "PAM_WRAPPER_DISABLE_DEEPBIND": "1", **options.pop("env", {})}
        done = run(*product.launcher(env, [*product.PRELOAD, "libpam_wrapper.so"], **options), program, service, user,
                   *operations, input="".join(f"{answer}\n" for answer in answers), check=False)
        done.decisions = audit.decisions(done.stderr.splitlines())
        return done

    def command(self, *arguments, input="", timeout=60, **options):
        """Runs pam-k8s-oidc with exactly these arguments. Returns a CompletedProcess; `output` has both streams."""
        done = run(*product.launcher(**options), product.COMMAND, *arguments, input=input, check=False,
                   timeout=timeout)
        done.output = done.stdout + done.stderr
        return done

    def check(self, *arguments, **options):
        return self.command("check", "--config", self.config, *arguments, **options)

    def report(self, *arguments, **options):
        """What `check --json` prints, parsed."""
        return json.loads(self.check("--json", *arguments, **options).stdout)

    def refresh(self, **options):
        return self.command("refresh", "--config", self.config, **options)

    def explain(self, token, *arguments, user=ACCOUNT, service=SERVICE, **options):
        return self.command("explain", "--config", self.config, "--user", user, "--service", service, *arguments,
                            input=token, **options)

    def decision(self, token, **options):
        """What `explain --json` prints, parsed."""
        done = self.explain(token, "--json", **options)
        assert done.stdout.startswith("{"), done.output
        return json.loads(done.stdout)

    def judge(self, token, reason="ok", **options):
        """Asserts that the module and `explain` both give this reason and one identity. Returns decision()."""
        line, decision = self.login(token, **options).expect(reason).audit, self.decision(token, **options)
        assert (decision["reason"], decision["allowed"]) == (reason, reason == "ok"), decision
        assert decision.get("username") == line.get("username"), (decision, line)
        return decision
