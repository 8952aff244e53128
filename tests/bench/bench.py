"""bench.py BUILD_DIRECTORY [ROUNDS]: times whole logins in fresh processes, each interleaved with its baseline."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support import product  # noqa: E402
from support.bastion import KEY, Bastion  # noqa: E402
from support.bound import BOUND_CLIENT, HERE, SignIn  # noqa: E402
from support.cluster import AUDIENCE, TOKEN_REVIEWS, Cluster, Etcd, FakeCluster  # noqa: E402
from support.faults.scenes import ACCESS_REVIEWS  # noqa: E402
from support.forward import Forwarder  # noqa: E402
from support.host import Host  # noqa: E402
from support.https import Server  # noqa: E402
from support.issuer import Issuer  # noqa: E402
from support.pki import Authority  # noqa: E402
from support.sandbox import Sandbox  # noqa: E402
from support.system import need_program  # noqa: E402
from support.tokens import now  # noqa: E402

PAM_SUCCESS, PAM_CRED_INSUFFICIENT = 0, 8
WARM_UP = 3


class Bench:
    """Each case is a function from the round's number to a command."""

    def __init__(self, build, top, rounds):
        self.build, self.top, self.rounds = build, top, rounds
        product.PREFIX = build  # So that a Sandbox sees it, also in /tmp.
        self.ca = Authority(self.new_dir() / "ca")
        self.issuer = Issuer(Server(self.ca.server()), self.ca)

    def new_dir(self):
        made = Path(tempfile.mkdtemp(dir=self.top))
        made.chmod(0o755)
        return made

    def new_host(self):
        host = Host(self.new_dir(), None)
        host.stack(f"auth required {self.build}/.libs/pam_k8s_oidc.so config={host.config} "
                   f"helper={self.build}/pam-k8s-oidc-fetch")
        return host

    def login(self, host, answer, result=PAM_SUCCESS):
        """`answer` is text, or a function that makes a new one for each round."""
        def command(number):
            name, text = (number, answer(number)) if callable(answer) else ("same", answer)
            return [self.build / "bench-login", host.dir / "pam.d", "sshd", host.write(f"answer-{name}", text), result]
        return command

    def other_module(self, line, answer):
        host = self.new_host()
        host.stack(f"auth required {line}")
        return self.login(host, answer)

    def with_bindings(self, count, **source):
        """Only the last binding holds."""
        host = self.new_host()
        bindings = [{"from": "corp", "groups": [f"team-{number}"], "roles": ["user"]} for number in range(count)]
        host.trust(self.issuer.source(groupsClaim="groups", **source), bindings=bindings[::-1])
        return host

    def compare(self, title, case, baseline, target=None, most_rounds=sys.maxsize, cpu=False):
        runs = [(side, command(number)) for number in range(WARM_UP + min(self.rounds, most_rounds))
                for side, command in random.Random(number).sample(list(enumerate((case, baseline))), 2)]
        os.sync()
        output = subprocess.run([self.build / "bench-timer"], check=True, text=True, stdout=subprocess.PIPE,
                                input="".join("\t".join(map(str, words)) + "\n" for _, words in runs)).stdout
        samples = [[], []]
        for (side, words), line in zip(runs, output.splitlines(), strict=True):
            wall_ns, cpu_ns, kibibytes, status = map(int, line.split())
            if status:
                sys.exit(f"{title}: this gave the wrong result: {words}")
            samples[side].append(((cpu_ns if cpu else wall_ns) / 1e6, kibibytes / 1024))
        ours, theirs = (statistics.median(taken for taken, _ in side[WARM_UP:]) for side in samples)
        peak = max(memory for _, memory in samples[0][WARM_UP:])
        goal = f"{target:6.2f} {'met' if ours / theirs <= target else 'MISSED'}" if target else ""
        print(f"{title:58}{ours:8.2f}{theirs:10.2f}{ours / theirs:7.2f}{peak:9.1f} {goal}", flush=True)

    def against_other_build(self, title, make_host, token):
        """OTHER names the build directory of another version."""
        if "OTHER" not in os.environ:
            return
        ours, theirs = make_host(), make_host()
        theirs.stack((theirs.dir / "pam.d/other").read_text().replace(str(self.build), os.environ["OTHER"]))
        self.compare(f"{title} / the other build", self.login(ours, token), self.login(theirs, token))

    def bare(self, token):
        keys = self.new_host().write("keys.json", json.dumps(self.issuer.jwks))
        return self.other_module(f"{self.build}/.libs/bench_bare.so {keys}", token)

    def cached_keys(self):
        token = self.issuer.token(groups=["team-0"])
        self.compare("Cached keys, RS256, 10 bindings / the bare module", self.login(self.with_bindings(10), token),
                     self.bare(token), 1.10)
        self.against_other_build("Cached keys", lambda: self.with_bindings(10), token)

    def bound_tokens(self):
        host = self.with_bindings(10, boundClientId=BOUND_CLIENT, boundTo=[HERE])
        sign_in, bare = SignIn(self.issuer, groups=["team-0"]), self.login(host, self.issuer.token(groups=["team-0"]))
        for title, answer in ("A bound token", sign_in.fresh()), ("A bound token with SIGN_IN", sign_in.later()):
            self.compare(f"{title} / a bare one", self.login(host, lambda _: answer), bare)

    def token_review(self):
        with contextlib.ExitStack() as stack:
            etcd = Etcd(self.new_dir())
            stack.callback(etcd.stop)
            cluster = Cluster(self.new_dir(), etcd, self.ca)
            stack.callback(cluster.stop)

            def trusting_host():
                made = self.new_host()
                made.trust(cluster.source())
                return made

            token, host = cluster.token(), trusting_host()
            self.against_other_build("TokenReview", trusting_host, token)
            body = host.write("body", json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
                                                  "spec": {"token": token, "audiences": [AUDIENCE]}}))
            headers = host.write("headers", f"Authorization: Bearer {cluster.reviewer_token}\n"
                                            "Content-Type: application/json\n")
            curl = [need_program("curl"), "-q", "--silent", "--show-error", "--fail", "--cacert", self.ca.file,
                    "--header", f"@{headers}", "--data-binary", f"@{body}", cluster.url + TOKEN_REVIEWS]
            self.compare("TokenReview / curl making the same request", self.login(host, token), lambda _: curl, 1.10)

    def many_bindings(self):
        token = self.issuer.token(groups=[f"other-{number}" for number in range(199)] + ["team-0"])
        self.compare("10,000 bindings, a token with 200 groups / 1,000 bindings",
                     self.login(self.with_bindings(10_000), token), self.login(self.with_bindings(1_000), token), 10)

    def denied_tokens(self):
        def login(count):
            host = self.new_host()
            ids = [hashlib.sha256(str(number).encode()).hexdigest()[:32] for number in range(count)]
            host.trust(self.issuer.source(), deny=[{"tokens": ids}])
            return self.login(host, self.issuer.token())

        self.compare("10,000 denied tokens / 1,000", login(10_000), login(1_000), 10)

    def drop_ins(self):
        def login(count):
            host = self.new_host()
            host.trust(self.issuer.source())
            for number in range(count):
                host.drop_in(f"{number}.yaml", {"deny": [{"users": [f"user{number}"]}], "roles": {
                    f"role{number}": {"services": ["sshd"], "accounts": [f"account{number}"]}}})
            return self.login(host, self.issuer.token())

        self.compare("1,000 drop-ins / 100", login(1_000), login(100), 12)

    def recording_host(self, stack):
        box, host = Sandbox(self.new_dir(), pids=True), self.new_host()
        stack.callback(box.stop)
        host.trust(self.issuer.offline_source(host, groupsClaim="groups"))
        auth = (host.dir / "pam.d/other").read_text()
        host.stack(auth, "session required pam_loginuid.so", auth.replace("auth", "session", 1))
        box.add_user("guest")
        return box, host, [need_program("nsenter"), *box.enter()[1:]]

    def logout(self):
        def login(count):
            box, host, enter = self.recording_host(stack)
            box.shell(f"for n in $(seq {count}); do sleep 3600 >/dev/null 2>&1 & done", timeout=600)
            token = host.write("token", self.issuer.token())
            return lambda _: [*enter, self.build / "bench-login", host.dir / "pam.d", "sshd", token, "logout"]

        with contextlib.ExitStack() as stack:
            self.compare("Login and logout, 5,000 processes / none (CPU)", login(5_000), login(0), 1.5, 100, cpu=True)

    def sessions(self):
        """Each session has a process, an audit session, a username and 20 groups of its own, and keeps its access."""
        def open_sessions(count):
            box, host, enter = self.recording_host(stack)
            for number in range(count):
                host.write(f"tokens/{number}", self.issuer.token(
                    sub=f"user{number}", groups=[f"team-{number}-{other}" for other in range(20)]))
            box.shell(f"""for token in {host.dir}/tokens/*; do
                              {{ {self.build}/bench-login {host.dir}/pam.d sshd $token session & }} 2>&1 | head -n 1
                          done""", timeout=600)
            assert len(json.loads(box.run(self.build / "pam-k8s-oidc", "sessions", "--json").stdout)) == count
            return count, host, enter

        def refresh(count, host, enter, rule=None):
            deny = [rule(number) for number in range(count)] if rule else [{"users": ["eve"]}]
            host.trust(self.issuer.offline_source(host, groupsClaim="groups"), deny=deny)
            return lambda _: [*enter, self.build / "pam-k8s-oidc", "refresh", "--config", host.config]

        rules = {"groups": lambda number: {"from": "corp", "groups": [f"leavers-{number}"]},
                 "globs": lambda number: {"from": "corp", "claims": {"sub": {"glob": f"leaver-{number}-*"}}}}
        with contextlib.ExitStack() as stack:
            many, few = open_sessions(1_000), open_sessions(100)
            self.compare("refresh, 1,000 sessions / 100", refresh(*many), refresh(*few), 12, 30)
            for name, target in ("groups", 12), ("globs", None):
                self.compare(f"refresh, 1,000 sessions, 1,000 bans on {name} / 100 (CPU)", refresh(*many, rules[name]),
                             refresh(*few, rules[name]), target, 10, cpu=True)

    def fan_out(self):
        """All logins are open at once: each waits for the others after its first part."""
        def command(count):
            host = self.new_host()
            ask = '"$SSH_ASKPASS" "(deploy@bastion) $text: "'
            login = host.write("login", f"""text=Password; {ask} || exit; echo in >&3; read -r _
                                            for text in "Token part 2/3" "Token part 3/3"; do {ask} || exit; done""")
            script = host.write("script", f"""cd {host.dir}; rm -f gate arrived; mkfifo gate arrived
                exec 4<>gate 3<>arrived
                for n in $(seq {count}); do (exec 4>&-; sh {login} <gate || touch failed) & done
                head -n {count} <&3; exec 4>&-; wait; [ ! -e failed ]""")
            token = host.write("token", self.issuer.token_of_size(2700))
            return lambda _: [self.build / "pam-k8s-oidc", "run", "--token-command", f"cat {token}",
                              "--", "/bin/sh", script]

        self.compare("run, 300 logins at once in three parts / 30", command(300), command(30), 12, 10)

    def whole_ssh(self):
        """`run` and ssh are timed together, with keys in the cache and a round trip of 50 ms."""
        with contextlib.ExitStack() as stack:
            box, product.MODULE = Sandbox(self.new_dir()), self.build / ".libs/pam_k8s_oidc.so"
            product.COMMAND = Path("/run/programs/pam-k8s-oidc")  # Other users may not be able to enter the build.
            stack.callback(box.stop)
            host = Bastion(box, self.ca).reset()
            stack.callback(host.server.stop)
            box.shell(f"""install -D -t /run/programs {self.build}/pam-k8s-oidc {self.build}/pam-k8s-oidc-*
                sed -i 's|pam_k8s_oidc.so|& helper=/run/programs/pam-k8s-oidc-fetch|' /etc/pam.d/token-*""")
            host.configure(host.issuer.source(boundClientId=BOUND_CLIENT, boundTo=["ssh://bastion"]))
            sshd = host.sshd("far", "KbdInteractiveAuthentication yes")
            link = Forwarder(("127.0.0.1", 0), sshd.port, delay=0.025)
            stack.enter_context(link)
            box.shell(f"sed 's/^[^ ]*/bastion/' {sshd.known_hosts} >>.ssh/known_hosts", user="client")
            ssh = ["ssh", "-n", "-o", "HostKeyAlias=bastion", "-p", link.server_address[1], "deploy@far"]

            def as_client(*words):
                command = box.command(*words, "true", user="client")
                return lambda _: [need_program("nsenter"), *command[1:]]

            def with_profile(home):
                return as_client("env", f"XDG_CONFIG_HOME={home}", f"XDG_STATE_HOME={home}", product.COMMAND, "run",
                                 "--", *ssh)

            by_key = as_client("ssh", "-i", KEY, *ssh[1:])
            host.write("/home/client/bare/pam-k8s-oidc/client.yaml", json.dumps({"version": 1, "profiles": [
                {"name": "work", "hosts": "*", "tokenFile": host.token_file(host.issuer.token_of_size(1100))}]}))
            self.compare("ssh HOST true at 50 ms, a token of 1.1 KB / a key", with_profile("/home/client/bare"), by_key,
                         1.27, 40)

            sign_in = SignIn(host.issuer, padding="x" * 500)
            assert 2600 < len(sign_in.later("ssh://bastion")) < 2800
            for path, content in sign_in.client_files("*", renewed=True).items():
                box.shell(f"mkdir -p bound/pam-k8s-oidc; cat >bound/pam-k8s-oidc/{Path(path).name}", user="client",
                          input=content)
            self.compare("The same, a bound token of 2.7 KB / a key", with_profile("/home/client/bound"), by_key, 1.40,
                         40)

    def explain(self):
        def command(count):
            host = self.new_host()
            host.trust(self.issuer.offline_source(host, groupsClaim="groups"), bindings=[
                {"from": "corp", "groups": [f"a{number}-team" for number in range(count)], "roles": ["user"]}])
            token = host.write("token", self.issuer.token(groups=[f"b{number}-team" for number in range(count)]))
            script = '"$0" explain --config "$1" --user guest --service sshd <"$2" >/dev/null; [ $? = 1 ]'
            return lambda _: ["/bin/sh", "-c", script, self.build / "pam-k8s-oidc", host.config, token]

        self.compare("explain, 3,000 groups in token and binding / 300", command(3000), command(300), 10)

    def many_roles(self):
        def login(count):
            host = self.new_host()
            roles = {f"role{number}": {"services": ["sshd"], "accounts": ["guest"]} for number in range(count)}
            host.trust(self.issuer.offline_source(host), cluster.source(host), timeout="5s", roles=roles,
                       bindings=[{"from": "corp", "rbac": {"cluster": "prod"}, "roles": [*roles][::-1]}])
            return self.login(host, self.issuer.token())

        def answer(request):
            time.sleep(0.03)
            return {"status": {"allowed": request.json()["spec"]["resourceAttributes"]["name"] == "role0"}}

        cluster = FakeCluster(Server(self.ca.server()), self.ca)
        cluster.server.keep_alive, cluster.server.routes[ACCESS_REVIEWS] = True, answer
        self.compare("RBAC with answers after 30 ms, 500 roles / 1 role", login(500), login(1), most_rounds=10)

    def password(self):
        self.compare("A password passing through / pam_permit",
                     self.login(self.with_bindings(10), "a password", PAM_CRED_INSUFFICIENT),
                     self.other_module("pam_permit.so", "a password"), 1.15)

    def unused_features(self):
        token, host = self.issuer.token(groups=["team-0"]), self.with_bindings(10, deviceFlow={})
        host.stack((host.dir / "pam.d/other").read_text().strip() + " device=corp")
        self.compare("A token, with browser sign-in on / off", self.login(host, token),
                     self.login(self.with_bindings(10), token))

    def used_tokens(self):
        def token(number):
            return self.issuer.token(groups=["team-0"], jti=str(number))

        for state, first in (("live", now(600)), ("expired", now(-87000))):
            crowded = self.with_bindings(10, singleUse=True)
            for number in range(100_000):  # spread over a day
                expires = first + number % 86400
                period = crowded.state / "used" / str(expires // 600)
                period.mkdir(parents=True, exist_ok=True)
                (period / f"{hashlib.sha256(str(number).encode()).hexdigest()}.{expires}").touch()
            self.compare(f"A single-use token, with 100,000 {state} records / none", self.login(crowded, token),
                         self.login(self.with_bindings(10, singleUse=True), token))


def main():
    os.umask(0o022)
    top = tempfile.mkdtemp(prefix="pam-k8s-oidc-bench-")
    os.chmod(top, 0o755)
    try:
        bench = Bench(Path(sys.argv[1]), top, int(sys.argv[2]) if sys.argv[2:] else 300)
        print(f"Medians of {bench.rounds} rounds.\n{'Login / baseline':58}{'ms':>8}{'baseline':>10}{'ratio':>7}"
              f"{'peak MiB':>9} target")
        for part in (bench.cached_keys, bench.bound_tokens, bench.token_review, bench.whole_ssh, bench.many_bindings,
                     bench.denied_tokens, bench.drop_ins, bench.logout, bench.sessions, bench.fan_out,
                     bench.explain, bench.many_roles, bench.password, bench.unused_features, bench.used_tokens):
            try:
                part()
            except pytest.skip.Exception as why:
                print(f"{part.__name__} is skipped: it {why}")
    finally:
        shutil.rmtree(top)


if __name__ == "__main__":
    main()
