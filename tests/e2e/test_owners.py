"""Every own account has one owner: real sshd, useradd, usermod and userdel."""

import json
import random
import re

import pytest

from support.bastion import CONFIG
from support.host import to_yaml
from support.newcomers import (GROUP, OWNERS, configure_accounts, explain_login, owner_record, ssh_as, token_of,
                               traces_of, try_command, uid_of, useradd_hook)
from support.tokens import ABSENT, now

pytest_plugins = ["support.newcomers"]

DOMAINS = ["*@example.com", "*@partner.example"]
ANY_SERVICE = {"operator": {"services": ["*"], "ownAccount": True, "accounts": ["deploy"]}}


def log_in(site, account, address=None, sub="1", reason="ok", told="", **claims):
    """By ssh. `address` is the part before @example.com, or a whole address."""
    address = address or account
    token = token_of(site, "", email=address if "@" in address else f"{address}@example.com", sub=sub, **claims)
    site.box.syslog(clear=True)
    done = ssh_as(site, account, token=token)
    line = site.box.decisions()[0]
    assert (line["reason"], done.stdout) == (reason, f"{account}\n" if reason == "ok" else ""), (line, site.log())
    assert told in done.stderr
    return line


def command(site, *arguments, status=0, **options):
    done = try_command(site, *arguments, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def administer(site, script, **options):
    """usermod and userdel refuse an account whose uid has a process, also one of another test's."""
    return site.box.run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", script, **options)


def states(site):
    rows = [line.split() for line in try_command(site, "accounts").stdout.splitlines()[1:]]
    return {row[0]: row[2] for row in rows}


def as_0_2_0_wrote(site, name):
    record = owner_record(site, name)
    site.write(f"{OWNERS}/{name}", json.dumps({key: record[key] for key in ("issuer", "sub", "uid", "finished")}))


def test_an_account_that_was_made_by_hand_gets_its_owner_at_the_first_login(site):
    uid = site.box.add_user("bob", [GROUP]).uid
    passwd = site.box.read("/etc/passwd")
    assert "would record one" in str(explain_login(site, "bob")["steps"])
    site.stack("auth required pam_k8s_oidc.so", "auth required pam_deny.so")
    assert ssh_as(site, "bob").returncode == 255 and not site.box.path(OWNERS).exists()
    site.stack("@include token-or-password")

    log_in(site, "bob", groups=["secret"])
    assert f"owner=recorded account=bob uid={uid} " in site.log()
    assert owner_record(site, "bob") == {"issuer": site.issuer.url, "sub": "1", "username": "bob@example.com",
                                         "uid": uid,
                                         "created": False, "finished": True}
    log_in(site, "bob", sub="2", reason="no-role", told="accounts release bob")
    log_in(site, "bob", sub=ABSENT, reason="no-role", told="accounts release bob")
    log_in(site, "bob")
    assert "owner=" not in site.log() and site.box.read("/etc/passwd") == passwd


def test_a_role_that_lists_the_account_makes_no_owner(site):
    site.box.add_user("bob", [GROUP])
    configure_accounts(site, roles={"operator": {"services": ["sshd"], "accounts": ["bob"]}})
    log_in(site, "bob")
    assert not site.box.path(OWNERS).exists()


def test_without_a_sub_root_or_a_writable_etc_no_owner_is_recorded(site):
    site.box.add_user("bob", [GROUP])
    assert "has no owner" in log_in(site, "bob", sub=ABSENT)["detail"]
    configure_accounts(site, roles=ANY_SERVICE, cache={"dir": "/home/client/cache"}, refresh=False)
    site.write("/etc/pam.d/app", "auth required pam_k8s_oidc.so\n")
    assert site.call("pamtester", "app", "bob", "authenticate", input=token_of(site, "bob")).returncode == 0
    assert "does not run as root" in site.decisions()[-1]["detail"]

    configure_accounts(site)
    site.box.run("mount", "-o", "remount,bind,ro", "/etc")
    try:
        assert "Read-only file system" in log_in(site, "bob")["detail"]
    finally:
        site.box.run("mount", "-o", "remount,bind,rw", "/etc")
    assert not site.box.path(OWNERS).exists()


def test_a_second_issuer_claims_nothing_and_fails_check(site):
    def issuer(name, match):
        return site.issuer.source(name=name, clientId=name, usernameClaim="email",
                                  ownAccount={"match": match, "memberOf": GROUP})

    site.box.add_user("bob", [GROUP])
    site.write(CONFIG, to_yaml({
        "version": 1, "issuers": [issuer("corp", DOMAINS[0]), issuer("partner", DOMAINS[1])], "roles": ANY_SERVICE,
        "bindings": [{"from": name, "everyone": True, "roles": ["operator"]} for name in ("corp", "partner")]}))
    assert '"corp" and "partner" have the same memberOf' in command(site, "check", status=1)
    log_in(site, "bob", "bob@partner.example", "2", "no-role", "has the same memberOf", aud="partner")
    log_in(site, "bob", aud="corp")
    log_in(site, "bob", "bob@partner.example", "2", "no-role", "someone with another", aud="partner")


def test_the_jobs_of_one_repository_share_no_own_account(site):
    configure_accounts(site, site.issuer.source(usernameClaim="actor", usernamePrefix="-"), own={"match": "*"})
    line = log_in(site, "alice", sub="repo:corp/app:ref:refs/heads/main", reason="config", actor="alice")
    assert "usernameClaim: sub" in line["detail"]


@pytest.mark.parametrize("url, claim, passes", [
    ("https://token.actions.githubusercontent.com", "actor", False), ("https://gitlab.com", "user_login", False),
    ("https://token.actions.githubusercontent.com/corp", "repository", False), ("https://gitlab.com", "nickname", True),
    ("https://token.actions.githubusercontent.com", "sub", True), ("https://accounts.google.com", "name", True)])
def test_a_ci_issuer_with_own_accounts_needs_sub_as_its_username(host, url, claim, passes):
    host.configure(issuers=[{
        "name": "ci", "issuerUrl": url, "clientId": "c", "usernameClaim": claim, "usernamePrefix": "-",
        "ownAccount": {"match": "*", "memberOf": "users"}}])
    done = host.check("--no-host")
    assert (done.returncode, "usernameClaim: sub" in done.stderr) == (int(not passes), not passes)


@pytest.mark.parametrize("source, match, words", [
    ({"usernamePrefix": "corp:"}, "*@example.com", 'start with "corp:"'),
    ({"usernamePrefix": "corp:"}, ["corp:*@example.com", "staff:*@example.com"], '"staff:*@example.com" can never'),
    ({"usernameClaim": "preferred_username"}, "*", 'start with "https://sso.test#"'),
    ({}, "corp:*@example.com", 'do not start with "corp:"'),
    ({"lowercaseUsername": True}, "*@Example.com", "in lower case"),
    ({"usernamePrefix": "Corp:", "lowercaseUsername": True}, "Corp:*@example.com", None),
    ({"usernamePrefix": "ext-"}, "*@example.com", None), ({}, DOMAINS, None)])
def test_a_pattern_that_cannot_fit_fails_check(host, source, match, words):
    host.configure(issuers=[{
        "name": "corp", "issuerUrl": "https://sso.test", "clientId": "c", "usernameClaim": "email", **source,
        "ownAccount": {"match": match, "memberOf": "users"}}])
    done = host.check("--no-host")
    assert done.returncode == bool(words) and (words or "") in done.stderr


def test_only_the_first_pattern_claims_an_account_that_exists(site):
    configure_accounts(site, own={"match": DOMAINS})
    site.box.add_user("bob", [GROUP])
    log_in(site, "bob", "bob@partner.example", "2", "no-role", "only the first pattern")
    log_in(site, "bob")
    log_in(site, "carol", "carol@partner.example", "3")
    log_in(site, "carol", sub="4", reason="no-role", told="someone with another")
    log_in(site, "carol", sub="3")
    assert json.loads(try_command(site, "check", "--json").stdout)["ownAccounts"][0]["match"] == DOMAINS


def test_a_person_who_asks_for_the_wrong_account_is_told_their_own(site):
    log_in(site, "laptop-name", "alice", reason="no-role", told="your own account is alice")
    log_in(site, "jane.doe", "Jane.Doe", reason="no-role", told="lowercaseUsername")


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "0.2.0"])
def test_a_person_keeps_their_account_when_their_address_changes(site, is_old):
    configure_accounts(site, roles=ANY_SERVICE)
    log_in(site, "ana")
    if is_old:
        as_0_2_0_wrote(site, "ana")
    log_in(site, "ana.berg", reason="no-role", told="your own account is ana")
    site.box.add_user("ana.lind", [GROUP])
    log_in(site, "ana.lind", reason="no-role", told="your own account is ana")
    log_in(site, "ana", "ana@elsewhere.example", reason="no-role")
    log_in(site, "deploy", "ana@elsewhere.example")
    assert owner_record(site, "ana")["latestUsername"] == "ana@elsewhere.example"
    log_in(site, "deploy", "ana.lind")
    log_in(site, "ana", "ana.berg")
    for earlier in "ana", "ana.lind":
        log_in(site, "ana", earlier, iat=now(-60))  # A token from before the change.
    assert traces_of(site, "ana.berg") == [] and "ana.lind" not in site.box.read(f"{OWNERS}/ana")
    assert [owner_record(site, "ana")[key] for key in ("username", "latestUsername", "created")] == [
        "ana@example.com", "ana.berg@example.com", True]

    for banned in "ANA@example.com", "ana.berg@example.com":
        configure_accounts(site, roles=ANY_SERVICE, deny=[{"users": [banned]}], refresh=False)
        for account in "ana", "deploy":
            log_in(site, account, "ana.third", reason="denied")
        log_in(site, "deploy", "ana.third", sub="someone-else")
    configure_accounts(site)
    site.box.shell("usermod --gid users ana")
    assert "not a member" in explain_login(site, "ana", token_of(site, "ana.berg", sub="1"))["detail"]


def test_both_accounts_that_0_2_0_made_for_one_person_open_and_share_a_ban(site):
    for name in "eva", "eva.berg":
        log_in(site, name, sub=name)
        site.write(f"{OWNERS}/{name}", json.dumps({
            "issuer": site.issuer.url, "sub": "1", "uid": uid_of(name), "finished": True}))
    for name in "eva", "eva.berg":
        log_in(site, name, "eva.berg")
    configure_accounts(site, deny=[{"users": ["eva@example.com"]}], refresh=False)
    log_in(site, "eva.berg", reason="denied")


def test_the_record_outlives_userdel_until_the_name_is_released(site):
    log_in(site, "lee")
    site.box.shell("echo mine >/home/lee/file; userdel --force lee")
    assert states(site) == {"lee": "removed"}
    log_in(site, "lee", sub="2", reason="no-role", told="accounts release lee")

    said = command(site, "accounts", "release", "lee")
    assert "  /home/lee\n" in said and f"find / -uid {uid_of('lee')}" in said
    assert site.box.read("/home/lee/file") == "mine\n" and "owner=released account=lee" in site.log()
    log_in(site, "lee", sub="2", reason="no-role", told="/home/lee is taken")
    site.box.shell("rm -r /home/lee")
    log_in(site, "lee", sub="2")
    log_in(site, "lee", reason="no-role", told="accounts release lee")


def test_a_rebuilt_host_gives_the_owner_their_old_home(site):
    log_in(site, "joe")
    site.box.shell("echo mine >/home/joe/file; chmod 711 /home/joe; userdel --force joe")
    before = owner_record(site, "joe")
    site.sudoers("joe ALL=(ALL) ALL")
    useradd_hook(site, "post", "exit 1")
    assert ssh_as(site, "joe", token=token_of(site, "joe", sub="1")).returncode == 255
    assert owner_record(site, "joe") == before and traces_of(site, "joe") == ["/home/joe", f"{OWNERS}/joe"]
    useradd_hook(site, "post", "true")
    log_in(site, "joe")
    assert site.box.read("/home/joe/file") == "mine\n" and owner_record(site, "joe") == before


def test_the_owner_of_a_removed_account_with_another_uid_gets_a_command_that_keeps_it(site):
    uid = site.box.add_user("bob", [GROUP]).uid
    log_in(site, "bob")
    site.box.run("userdel", "--force", "bob")
    site.box.shell(re.search("useradd .* bob", log_in(site, "bob", reason="no-role")["detail"])[0])
    log_in(site, "bob")
    assert site.box.user("bob").uid == uid


def test_a_released_account_that_a_login_made_still_counts_as_made(site):
    log_in(site, "ana")
    command(site, "accounts", "release", "ana")
    site.write(f"{OWNERS}/notes.txt", "")
    log_in(site, "ana", sub="2")
    assert owner_record(site, "ana")["created"]


def test_the_record_follows_a_rename_within_the_range(site):
    log_in(site, "kim")
    administer(site, "usermod --login kimberly kim")
    assert states(site) == {"kimberly": "ok"}
    log_in(site, "kimberly", sub="2", reason="no-role", told="someone with another")
    log_in(site, "kim", sub="2", reason="no-role", told="was renamed to kimberly")
    log_in(site, "kim", reason="no-role", told="your own account is kimberly")
    site.box.path(f"{OWNERS}/kim").chmod(0o664)
    assert "may have been renamed" in log_in(site, "kimberly", sub="2", reason="unavailable")["detail"]
    site.box.path(f"{OWNERS}/kim").chmod(0o644)
    log_in(site, "kimberly", "kim")
    assert site.box.run("ls", OWNERS).stdout == "kimberly\n"


@pytest.mark.parametrize("script, account", [
    ("usermod --login robert bob", "robert"), ("usermod --uid 5555 bob", "bob"),
    (f"userdel bob; useradd -m -G {GROUP} carol", "carol")], ids=["renamed", "another uid", "uid reused"])
@pytest.mark.parametrize("uid_range", [[70000, 79999], [1000, 60000]], ids=["apart", "with useradd's"])
def test_while_a_record_disagrees_with_passwd_the_account_is_nobodys(site, script, account, uid_range):
    configure_accounts(site, own={"uidRange": uid_range}, roles=ANY_SERVICE)
    site.box.add_user("bob", [GROUP])
    site.write("/etc/pam.d/app", "auth required pam_k8s_oidc.so\n")
    site.call("pamtester", "app", "bob", "authenticate", input=token_of(site, "bob", sub="1"), user="root")
    administer(site, script)
    assert states(site) == {"bob": "conflict"}
    log_in(site, account, "bob", reason="no-role")
    log_in(site, account, sub="2", reason="no-role", told="accounts release bob")
    command(site, "accounts", "release", "bob")
    log_in(site, account, sub="2")


def test_stray_files_keep_no_one_out(site):
    log_in(site, "alice")
    site.box.shell(f"cd {OWNERS}; touch notes.txt; mkdir old; mkfifo pipe; ln -s nowhere link; echo {{ >.alice.swp")
    configure_accounts(site, deny=[{"users": ["eve@example.com"]}])
    log_in(site, "max", sub="2")
    log_in(site, "notes.txt", sub="3", reason="unavailable")
    assert states(site) == {"alice": "ok", "max": "ok", **dict.fromkeys(["notes.txt", "old", "pipe", "link"],
                                                                        "unreadable")}
    assert "could not be read" in command(site, "accounts", "release", "notes.txt")
    log_in(site, "notes.txt", sub="3")


def test_a_directory_that_is_not_trusted_lets_no_one_past_a_ban(site):
    log_in(site, "ana")
    configure_accounts(site, roles=ANY_SERVICE, deny=[{"users": ["ana@example.com"]}], refresh=False)
    site.box.path(OWNERS).chmod(0o777)
    assert "is not trusted" in log_in(site, "deploy", "ana.berg", reason="unavailable")["detail"]


def test_after_every_sub_has_changed_each_account_goes_to_its_username(site):
    for sub, name in enumerate(["ana", "bob", "old"]):
        log_in(site, name, sub=str(sub))
    log_in(site, "ana", "ana.berg", sub="0")
    as_0_2_0_wrote(site, "old")
    site.write(f"{OWNERS}/other", json.dumps({"issuer": "https://other.test", "sub": "1", "uid": 7, "finished": True}))
    assert 'did you mean "corp"' in command(site, "accounts", "release", "--source", "crop", status=2)
    assert "ana goes to the next login as ana.berg@" in command(site, "accounts", "release", "--source", "corp")
    assert owner_record(site, "other")["sub"] == "1" and states(site)["bob"] == "released"

    log_in(site, "ana", sub="new-holder", reason="no-role", told="someone with another")
    log_in(site, "ana", "ana.berg", sub="new-0")
    log_in(site, "bob", sub="new-0", reason="no-role", told="your own account is ana")
    for name in "bob", "old":
        log_in(site, name, sub=f"new-{name}")
        log_in(site, name, sub="later", reason="no-role", told="someone with another")


def test_release_says_what_is_wrong(site):
    log_in(site, "alice")
    assert "only root" in command(site, "accounts", "release", "alice", status=2, user="client")
    assert "alice@example.com" in command(site, "accounts", user="client")
    for typed in "Alice", "alice@example.com":
        assert "the account alice?" in command(site, "accounts", "release", typed, status=1)
    assert "no account of that name" in command(site, "accounts", "release", "../passwd", status=1)
    assert "either" in command(site, "accounts", "release", status=2)


@pytest.mark.parametrize("seed", range(4))
def test_no_account_opens_for_two_owners_without_a_release(site, seed):
    """An account's files go by its uid, and its crontab by its name. Neither may pass to a second person."""
    def accounts():
        return {name: int(uid) for name, uid in re.findall(r"(?m)^(n\d):x:(\d+):", site.box.read("/etc/passwd"))}

    configure_accounts(site, own={"match": DOMAINS}, roles=ANY_SERVICE)
    site.write("/etc/pam.d/app", "auth required pam_k8s_oidc.so\naccount required pam_unix.so\n")
    choose = random.Random(seed).choice
    names, history, opened = [f"n{n}" for n in range(5)], [], 0
    addresses = {sub: f"{choose(names)}@example.com" for sub in "abcde"}
    owner_of_uid, uid_of_owner, name_at_login = {}, {}, {}

    for _ in range(120):
        name, sub = choose(names), choose("abcde")
        step = choose(["login"] * 7 + ["address"] * 3 + ["useradd", "useradd", "userdel", "rename", "release"])
        if step == "address":
            addresses[sub] = choose(DOMAINS[:1] * 3 + DOMAINS[1:]).replace("*", name)
        elif step == "login":
            name = choose([name, addresses[sub].split("@")[0], name_at_login.get(uid_of_owner.get(sub), name)])
            step = f"{sub} as {addresses[sub]} to"
            if site.call("pamtester", "app", name, "authenticate", "acct_mgmt", user="root",
                         input=token_of(site, "", sub=sub, email=addresses[sub])).returncode == 0:
                uid, opened = accounts()[name], opened + 1
                earlier = {who for other, who in owner_of_uid.items() if other == uid or name_at_login[other] == name}
                assert earlier <= {sub}, (history, step, name)
                if uid_of_owner.get(sub, uid) != uid:  # Their account was removed, and is made again.
                    assert uid_of_owner[sub] not in accounts().values(), (history, step, name)
                    del owner_of_uid[uid_of_owner[sub]]
                owner_of_uid[uid], uid_of_owner[sub], name_at_login[uid] = sub, uid, name
        elif step == "release":
            said = try_command(site, "accounts", "release", name).stdout
            for uid in re.findall(r"find / -uid (\d+)", said):
                del uid_of_owner[owner_of_uid.pop(int(uid))]
        else:
            step = {"useradd": f"useradd --gid {GROUP}", "userdel": choose(["userdel", "userdel --remove"]),
                    "rename": f"usermod --login {choose(names)}"}[step]
            administer(site, f"{step} {name}", check=False)
        history.append(f"{step} {name}")
    assert opened >= 10
