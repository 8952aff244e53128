"""Renewal by `run --kubeconfig` beside other programs that use the file, and at providers with habits of their own."""

import concurrent.futures
import fcntl
import os
import pathlib
import re
import struct
import threading
import urllib.parse

import pytest
import yaml

from support.client import WHOLE, ask, logins
from support.client_auth import BOTH, RULES, SECRET, dex_refresh, fail_once, guard
from support.cluster import kubeconfig, program
from support.host import to_yaml
from support.https import Reply
from support.issuer import DISCOVERY
from support.provider import PUBLIC_CLIENT
from support.system import NOBODY, need_program, need_root, run
from support.tokens import ABSENT, now
from test_run_kubeconfig import CLUSTER, EXPIRED, ONE, TWO, given, oidc, refusal, serve_refresh, settings

OLD, NEW = "first-refresh-token", "second-refresh-token"
OTHER_USER = {"name": "other", "user": {"token": TWO}}


@pytest.fixture
def idp(issuer):
    return serve_refresh(issuer)


@pytest.fixture
def path(host, idp, ca):
    return given(host, oidc(idp.url, ca))[1]


def renew(host, path, **more):
    done = ask(host, ["--kubeconfig", path], WHOLE, **more)
    assert done.answers == [ONE], done.output
    return done.stderr


def load(path):
    return yaml.safe_load(path.read_text())


def meanwhile(idp, action):
    """Calls `action` once, while the provider has the request."""
    actions = [action]

    def rule(request):
        while actions:
            actions.pop()()

    guard(idp.server, "/token", rule)


def replace(path, text):
    path.with_name("new").write_text(text)
    path.with_name("new").rename(path)


@pytest.mark.parametrize("write", [pathlib.Path.write_text, replace], ids=["in place", "by rename"])
@pytest.mark.parametrize("change", ["add a user", "rename the user", "drop the context"])
def test_a_change_by_a_program_that_takes_no_lock_survives(host, idp, path, write, change):
    config = load(path)
    config["users"].append(OTHER_USER)
    if change == "rename the user":
        config["users"][0]["name"] = config["contexts"][0]["context"]["user"] = "renamed"
    if change == "drop the context":
        config["contexts"] = []
    meanwhile(idp, lambda: write(path, to_yaml(config)))
    ask(host, ["--kubeconfig", path], WHOLE)
    settings(config).update({"id-token": ONE, "refresh-token": NEW})
    assert load(path) == config


def test_a_program_that_is_still_writing_may_finish(host, idp, path):
    text, rest = path.read_text(), "preferences: {colors: true}\n"

    def start():
        file = path.open("w")
        file.write(text)
        file.flush()
        threading.Timer(0.3, lambda: (file.write(rest), file.close())).start()

    meanwhile(idp, start)
    renew(host, path)
    assert settings(load(path))["refresh-token"] == NEW and path.read_text().endswith(f"user: test\n{rest}")


def test_a_program_that_only_keeps_the_file_open_stops_nothing(host, path):
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        renew(host, path)
        assert NEW in file.read()


@pytest.mark.parametrize("change", [lambda text: text.replace(OLD, "of-a-new-sign-in").replace(EXPIRED, TWO),
                                    lambda text: "users: [", None],
                         ids=["signed in again", "broken", "removed"])
def test_a_token_with_no_place_in_the_file_goes_to_a_private_one(host, idp, path, change):
    os.setxattr(host.dir, "system.posix_acl_default", acl())
    text = change and change(path.read_text())
    meanwhile(idp, lambda: path.write_text(text) if change else path.unlink())
    message = ask(host, ["--kubeconfig", path], WHOLE).stderr
    rescued = host.dir / re.search(r"is in \S+/(kubeconfig\.refresh-token-\w+)", message)[1]
    assert rescued.read_text() == NEW + "\n" and rescued.stat().st_mode & 0o777 == 0o600
    assert NEW not in message and (path.read_text() if path.exists() else None) == text


@pytest.mark.parametrize("locked", ["link", "middle", "kubeconfig"])
def test_the_lock_of_each_name_is_respected_and_taken(host, idp, path, locked):
    (host.dir / "middle").symlink_to(path)
    (link := host.dir / "link").symlink_to("middle")
    os.utime(lock := host.write(f"{locked}.lock", ""), (now(-600),) * 2)
    assert f"the lock {lock} is held" in refusal(host, ["--kubeconfig", link])
    assert list(host.dir.glob("*.lock")) == [lock] and idp.redeemed == []

    lock.unlink()
    kubectl, seen = [program("kubectl"), f"--kubeconfig={host.dir / locked}"], []
    meanwhile(idp, lambda: seen.append(run(*kubectl, "config", "set-credentials", "a", "--token=b", check=False)))
    renew(host, link)
    assert f"{lock}: file exists" in seen[0].stderr and list(host.dir.glob("*.lock")) == []


def test_hard_links_share_one_renewal(host, idp, path):
    names = [host.dir / f"link{number}" for number in range(4)]
    for name in names:
        os.link(path, name)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: renew(host, name), names))
    assert idp.redeemed == [OLD] and all(NEW in name.read_text() for name in [path, *names])


def acl():
    """The owner may read and write, and nobody may read. The file's group may not, though the mode shows 0640."""
    entries = [(0x01, 6, -1), (0x02, 4, NOBODY), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access(path):
    status = path.stat()
    return status.st_mode, status.st_uid, status.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("where", ["file", "directory"])
def test_acl_and_attributes_stay_as_they_are(host, idp, path, where):
    path.chmod(0o640)
    os.setxattr(path, "user.note", b"mine")
    if where == "file":
        os.setxattr(path, "system.posix_acl_access", acl())
    else:
        os.setxattr(host.dir, "system.posix_acl_default", acl())
    seen = [access(path)]
    meanwhile(idp, lambda: seen.append(access(path)))
    renew(host, path)
    assert seen == [access(path)] * 2 and NEW in path.read_text()


def test_a_user_who_may_write_the_file_does_not_become_its_owner(host, path):
    need_root()
    (place := host.dir / "theirs").mkdir()
    os.chown(place, NOBODY, NOBODY)
    (place / "link").symlink_to(path)  # No lock can be made beside the file itself.
    os.chown(path, 0, NOBODY)
    path.chmod(0o660)
    before = access(path)
    renew(host, place / "link", uid=NOBODY)
    assert access(path) == before and NEW in path.read_text()


@pytest.mark.parametrize("obstacle, words", [("mount -t tmpfs -o size=8k none .; cd $PWD", "No space left"),
                                             ("ulimit -f 16", "File too large")], ids=["disk", "limit"])
def test_the_token_is_not_spent_without_room_for_the_next(host, idp, path, obstacle, words):
    need_root()
    (place := host.dir / "small").mkdir()
    under = ["unshare", "--mount", "sh", "-ec", f'cd {place}; {obstacle}; cp {path} .; exec "$@"', "sh"]
    assert words in refusal(host, ["--kubeconfig", place / path.name], under=under)
    assert idp.redeemed == []


def test_a_failed_write_spoils_nothing_and_loses_nothing(host, idp, path):
    before, long = path.read_text(), "x" * 30_000
    idp.reply = {"id_token": idp.token(aud=PUBLIC_CLIENT, padding="x" * 8000), "refresh_token": long}
    message = refusal(host, ["--kubeconfig", path], under=["prlimit", "--fsize=38000"])
    [rescued] = host.dir.glob("kubeconfig.refresh-token-*")
    assert "File too large" in message and str(rescued) in message
    assert (path.read_text(), rescued.read_text(), idp.redeemed) == (before, long + "\n", [OLD])


def test_a_crash_during_the_write_leaves_a_whole_copy(host, idp, path):
    crash = [need_program("strace"), "-fo/dev/null", "-etrace=ftruncate", "-einject=ftruncate:signal=KILL"]
    host.command("run", "--kubeconfig", path, "--", "true", under=crash)
    [copy] = path.parent.glob(f"{path.name}.copy-*")
    assert yaml.safe_load(copy.read_text()) == yaml.safe_load(path.read_text()) and copy.stat().st_mode & 0o77 == 0
    assert idp.reply["refresh_token"] in copy.read_text()


def test_only_the_user_in_use_changes(host, idp, ca):
    config = kubeconfig(CLUSTER, oidc(idp.url, ca))
    config["users"].insert(0, {"name": "copy", "user": oidc(idp.url, ca)})
    renew(host, path := host.write("kubeconfig", config))
    assert [user["user"]["auth-provider"]["config"]["refresh-token"] for user in load(path)["users"]] == [OLD, NEW]


@pytest.mark.parametrize("rule", [*RULES.values(), dex_refresh], ids=[*RULES, "dex"])
def test_a_confidential_client_needs_no_setting(host, idp, ca, rule):
    idp.discovery["token_endpoint_auth_methods_supported"] = BOTH
    guard(idp.server, "/token", rule)
    assert "check client-id and client-secret" in refusal(host, given(host, oidc(idp.url, ca, **{
        "client-secret": "another secret"})))
    assert logins(host, given(host, oidc(idp.url, ca, **{"client-secret": SECRET}))) == [ONE]
    assert idp.redeemed == [OLD]


@pytest.mark.parametrize("route", [DISCOVERY, "/token"])
def test_one_503_does_not_end_a_renewal(host, idp, path, route):
    fail_once(idp.server, route)
    renew(host, path)


def test_a_missing_id_token_is_not_blamed_on_the_scope(host, idp, path):
    del idp.reply["id_token"]
    message = refusal(host, ["--kubeconfig", path])
    assert "some providers send none with a refresh" in message and "scope" not in message


@pytest.mark.parametrize("spell", [str, lambda text: urllib.parse.quote(text, safe=""), lambda text: text[5:40]],
                         ids=["whole", "encoded", "in part"])
def test_a_refresh_token_that_the_provider_echoes_is_not_shown(host, idp, ca, spell):
    secret = "1//" + "Zq7/" * 200
    idp.reply = Reply({"error": "invalid_grant", "error_description": f"unknown token {spell(secret)}"}, 400)
    message = refusal(host, given(host, oidc(idp.url, ca, **{"refresh-token": secret})))
    assert "invalid_grant: unknown token" in message and "Zq7" not in message


@pytest.mark.parametrize("returned", [OLD, OLD + ".2"])
def test_a_refresh_token_that_comes_back_is_saved_as_it_is(host, idp, path, returned):
    idp.reply["refresh_token"] = returned
    renew(host, path)
    assert settings(load(path))["refresh-token"] == returned


def signed_in(host, idp, ca, old, new, url=None):
    """A kubeconfig whose token has expired, and a provider with the next. `old` and `new` change their claims."""
    usual = {"aud": PUBLIC_CLIENT}
    expired = ABSENT if old is None else idp.token(**{**usual, "iat": now(-600), "exp": now(-60), **old})
    idp.reply["id_token"] = idp.token(**{**usual, **new})
    return given(host, oidc(url or idp.url, ca, **{"id-token": expired}))


@pytest.mark.parametrize("old, new, reason", [
    ({}, {"sub": "bob"}, '"sub" is another person\'s'),
    ({}, {"aud": "other"}, '"aud" lacks the client id'),
    ({"aud": "cluster"}, {"aud": ["cluster", "other"]}, '"aud" lacks the client id'),
    ({}, {"iss": "https://other.test"}, '"iss" is not the issuer\'s URL'),
    ({}, {"iss": "accounts.google.com"}, '"iss" is not the issuer\'s URL'),
    ({}, {"azp": "other"}, '"azp" is not the client id'),
    ({}, {"iat": 1}, "an older id_token"),
    (None, {"aud": "other"}, '"aud" lacks the client id'),
    (None, {"aud": []}, '"aud" lacks the client id'),
    (None, {"iss": "https://other.test"}, '"iss" is not the issuer\'s URL'),
    (None, {"sub": ABSENT}, 'lacks "sub"')])
def test_a_wrong_id_token_is_refused_and_only_the_refresh_token_is_saved(host, idp, ca, old, new, reason):
    options = signed_in(host, idp, ca, old, new)
    before = options[1].read_text()
    assert reason in refusal(host, options)
    assert options[1].read_text() == before.replace(OLD, NEW)


@pytest.mark.parametrize("old, new", [
    (None, {}),
    ({"aud": ["cluster", "other"], "azp": "peer"}, {"aud": ["other", "cluster"], "azp": "peer"}),
    ({"iss": "accounts.google.com"}, {"iss": "accounts.google.com"}),
    ({"iss": "accounts.google.com"}, {})], ids=["no old token", "another audience", "same iss", "iss of the URL"])
def test_an_id_token_may_fit_the_settings_or_the_old_token(host, idp, ca, old, new):
    assert logins(host, signed_in(host, idp, ca, old, new)) == [idp.reply["id_token"]]


@pytest.mark.parametrize("ours, theirs", [("/", ""), ("", "/")])
def test_a_final_slash_in_the_issuers_url_is_ignored(host, idp, ca, ours, theirs):
    idp.discovery["issuer"] += theirs
    options = signed_in(host, idp, ca, None, {"iss": idp.url + theirs}, idp.url + ours)
    assert logins(host, options) == [idp.reply["id_token"]]


@pytest.mark.parametrize("named", ["https://other.test", "{}/tenant", None])
def test_the_refresh_token_is_not_sent_to_another_issuer(host, idp, path, named):
    before, idp.discovery["issuer"] = path.read_text(), named and named.format(idp.url)
    message = refusal(host, ["--kubeconfig", path])
    assert "does not name this issuer" in message and "set idp-issuer-url" in message
    assert (idp.redeemed, idp.server.paths(), path.read_text()) == ([], [DISCOVERY], before)
