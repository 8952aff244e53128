"""ban and unban, and what a ban does to an own account. All of it runs in a PID namespace."""

import json
import re

import pytest

from support.bastion import CONFIG, OPERATOR
from support.bound import BOUND, SignIn
from support.host import to_yaml
from support.newcomers import OWNERS
from support.system import need_program, wait_until
from support.tokens import ABSENT

pytest_plugins = ["support.people"]

DROP_INS = "/etc/security/k8s_oidc.d"
BAN_EXPIRY = "42"
UIDS = [5000000, 5999999]  # Other tests' userdel must not find these accounts' processes.
ALICE = "corp:alice"


def policy(people, source=(), operator=(), **keys):
    own = {"match": "corp:*", "memberOf": "own", "create": True, "uidRange": UIDS}
    people.policy(source={"ownAccount": own, **dict(source)},
                  roles={"operator": {**OPERATOR, "services": ["*"], "ownAccount": True, **dict(operator)}}, **keys)


@pytest.fixture
def owned(people):
    """alice and bob have accounts that a login made."""
    people.box.add_group("own")
    people.write("/etc/pam.d/app", "auth required pam_k8s_oidc.so\naccount required pam_unix.so\n")
    policy(people)
    for name in "alice", "bob":
        assert passes(people, name)
    yield people
    people.box.shell(f"""
        for name in $(awk -F: -v gid=$(getent group own | cut -d: -f3) '$4 == gid {{print $1}}' /etc/passwd); do
            pkill -KILL -U $name || true
            sed -i /^$name:/d /etc/passwd /etc/shadow
        done
        rm -rf {OWNERS} {DROP_INS} /home/alice /home/bob /home/carol""")


def passes(people, name, token=None):
    return people.call("pamtester", "app", name, "authenticate", "acct_mgmt", user="root",
                       input=token or people.token(name)).returncode == 0


def expiry(people, name="alice"):
    return people.box.run("getent", "shadow", name).stdout.split(":")[7]


def start(people, name):
    """A process that is in no session, and ignores polite signals."""
    return int(people.box.shell("setsid -w sh -c 'trap \"\" HUP TERM; sleep 600 >/dev/null 2>&1 & echo $!'",
                                user=name).stdout)


def drop_ins(people):
    return sorted(file.name for file in people.box.path(DROP_INS).glob("*"))


def test_ban_ends_the_sessions_and_locks_the_account_and_unban_undoes_it(owned):
    own, shared, other = owned.login("alice", "alice"), owned.login("alice"), owned.login("bob")
    jobs = [start(owned, name) for name in ("alice", "bob", "deploy")]
    said = owned.box.shell(f"umask 077; exec {owned.words()[0]} ban CORP:Alice").stdout
    assert said.endswith("CORP:Alice is banned on this host. The ban hits 2 sessions and 1 account.\n")
    for shell in own, shared:
        owned.expect_ended(shell, "denied")
    assert owned.running(*jobs, other.pid) == [False, True, True, True]
    assert (expiry(owned), expiry(owned, "bob")) == (BAN_EXPIRY, "")
    assert "owner=locked account=alice" in owned.log() and not passes(owned, "alice")
    assert owned.box.shell(f"stat -c %a {DROP_INS} {DROP_INS}/*").stdout.split() == ["755", "644"]
    assert "hits 0 sessions and 1 account" in owned.command("check") and " locked " in owned.command("accounts")
    assert owned.refresh() == ""

    assert "no longer banned" in owned.command("unban", ALICE)
    assert (expiry(owned), drop_ins(owned)) == ("", []) and passes(owned, "alice")
    assert "has written no drop-in" in owned.command("unban", ALICE, status=1)


def test_cron_and_at_jobs_end_and_start_no_more(owned):
    for program in "cron", "at":
        need_program(program, program)
    owned.box.shell("""
        mount -t tmpfs -o mode=755 tmpfs /var/spool/cron; cd /var/spool/cron
        install -d -m 1730 -g crontab crontabs; install -d -m 1770 -o daemon -g daemon atjobs atspool
        install -m 600 -o daemon -g daemon /dev/null atjobs/.SEQ; rm -rf /etc/crontab /etc/cron.d/*""")

    def start_jobs():
        owned.box.shell("pkill -x cron || true; rm -f /run/crond.*; cron; atd -s")

    def jobs():
        return owned.box.run("pgrep", "--count", "--uid", "alice", "--exact", "sleep", check=False).stdout.strip()

    try:
        owned.box.shell("echo '@reboot sleep 600' | crontab; echo 'sleep 600' | at now", user="alice")
        start_jobs()
        wait_until(lambda: jobs() == "2", "both jobs")
        policy(owned, deny=[{"users": [ALICE]}])
        assert "every process of its uid has ended" in owned.refresh() and jobs() == "0"

        owned.box.shell("echo 'sleep 600' | at now", user="alice")
        start_jobs()
        for service in "cron", "atd":
            wait_until(lambda: f"pam_unix({service}:account): account alice has expired" in owned.log(), service)
        assert jobs() == "0"
        said = owned.command("accounts", "release", "alice")
        assert "/var/spool/cron/crontabs/alice" in said and "usermod --expiredate '' alice" in said
    finally:
        owned.box.shell("pkill -x cron || true; umount --lazy /var/spool/cron")


@pytest.mark.parametrize("rule, locks", [
    ({"from": "corp", "users": [ALICE]}, True), ({"from": "corp", "claims": {"sub": "alice"}}, True),
    ({"users": [ALICE], "issuedBefore": "2099-01-01T00:00:00Z"}, False), ({"users": ["corp:carol"]}, False),
    ({"from": "corp", "users": [ALICE], "claims": {"sub": "alice"}}, False),
    ({"from": "corp", "groups": ["staff"]}, False), ({"issuedBefore": "2099-01-01T00:00:00Z"}, False),
    ({"from": "corp", "claims": {"sub": "alice", "groups": {"contains": "staff"}}}, False)])
def test_only_a_rule_on_the_person_alone_locks(owned, rule, locks):
    policy(owned, deny=[rule])
    owned.refresh()
    assert (expiry(owned), expiry(owned, "bob")) == (BAN_EXPIRY if locks else "", "")
    assert json.loads(owned.command("check", "--json"))["hits"][0]["accounts"] == locks


def test_a_record_of_0_2_0_and_a_renamed_account_are_locked(owned):
    record = json.loads(owned.box.read(f"{OWNERS}/alice"))
    owned.write(f"{OWNERS}/alice", json.dumps({key: record[key] for key in ("issuer", "sub", "uid", "finished")}))
    owned.box.run("usermod", "--login", "robert", "bob")
    for name in ALICE, "corp:bob":
        assert "1 account" in owned.command("ban", name)
    assert expiry(owned) == expiry(owned, "robert") == BAN_EXPIRY
    policy(owned, source={"ownAccount": {"match": ["corp:*@new.example", "corp:*"], "memberOf": "own",
                                         "uidRange": UIDS}},
           operator={"accounts": ["robert"]})
    assert owned.refresh() == "" and expiry(owned) == expiry(owned, "robert") == BAN_EXPIRY


def test_a_ban_holds_when_every_sub_changes(owned):
    def by_nick(**keys):
        policy(owned, source={"usernameClaim": "nick"}, **keys)

    by_nick(deny=[{"from": "corp", "claims": {"sub": "bob"}}])
    assert passes(owned, "alice", owned.token("alice", nick="alice.berg"))
    owned.command("ban", ALICE)
    assert "corp:bob is banned only by their old sub" in owned.command("accounts", "release", "--source=corp", status=1)
    owned.command("ban", "corp:bob")
    owned.command("accounts", "release", "--source=corp")
    owned.decisions()
    for nick in "alice.berg", "bob":
        assert not passes(owned, "deploy", owned.token(f"new-{nick}", nick=nick))
    assert owned.reasons() == ["denied"] * 2 and owned.refresh() == ""


def test_a_lock_of_a_config_that_is_gone_is_lifted(owned):
    policy(owned, path="/etc/security/draft.yaml", deny=[{"users": [ALICE]}])
    owned.refresh("--config", "/etc/security/draft.yaml")
    assert "still locked, by the config /etc/security/draft.yaml" in owned.command("unban", ALICE, status=1)
    owned.box.run("rm", "/etc/security/draft.yaml")
    assert owned.refresh() == "" and "unlocked" in owned.command("unban", ALICE, status=1) and passes(owned, "alice")


def test_an_odd_name_that_has_a_session_can_be_banned(owned):
    policy(owned, source={"usernameClaim": "email", "assumeEmailVerified": True})
    owned.login("c7", email="contractor7")
    assert "bare tokens" in owned.command("ban", "--before-now", "corp:contractor7", status=1)
    assert "1 session" in owned.command("ban", "corp:contractor7")
    owned.command("check")
    policy(owned, source={"usernamePrefix": "staff:", "ownAccount": ABSENT})
    assert "lacks the prefix" in owned.command("check", status=1)
    policy(owned)
    assert "usermod" not in owned.command("ban", "--unseen", "corp:daemon")


def test_a_session_under_a_new_address_stays_and_ends_for_a_ban_on_the_old_one(owned):
    policy(owned, source={"usernameClaim": "nick"})
    shells = [owned.login(account=account, token=owned.token("alice", nick="alice.berg"))
              for account in ("alice", "deploy")]
    assert owned.refresh() == ""
    policy(owned, source={"usernameClaim": "nick"}, deny=[{"users": [ALICE]}])
    assert "hits 2 sessions and 1 account" in owned.command("check")
    owned.refresh()
    for shell in shells:
        owned.expect_ended(shell, "denied")


@pytest.mark.parametrize("case, cause", [
    ("by hand", "it was not made by a login"), ("no record", "it has no owner's record"),
    ("listed", 'the role "operator" lists it'), ("same uid", "have one uid"), ("another uid", "passwd has carol"),
    ("unreadable", "record that can be read")])
def test_a_ban_leaves_other_accounts_alone_and_says_so(owned, case, cause):
    if case in ("by hand", "no record"):
        owned.box.run("useradd", "--create-home", "--gid", "own", "carol")
    assert case == "no record" or passes(owned, "carol")
    if case == "listed":
        policy(owned, operator={"accounts": ["carol"]})
    owned.box.shell({"same uid": "useradd --gid own --non-unique --uid $(id -u carol) twin",
                     "another uid": "usermod --uid 5555 carol", "unreadable": f"echo >{OWNERS}/carol"}.get(case, ""))
    job = start(owned, "carol")
    said = owned.command("ban", "--unseen", "corp:carol")
    assert cause in said and "0 accounts" in said
    assert (expiry(owned, "carol"), owned.running(job)) == ("", [True])
    if case != "no record":
        assert "carol" in owned.refresh() and owned.refresh() == "" and "owner=not-locked" in owned.log()
        assert re.search("warning: .*(not locked|cannot be read)", owned.command("check"))
    if case != "another uid":
        owned.box.run("sh", "-c", "\n".join(re.findall("(?m)^  (.*)", said)), check=False)
        wait_until(lambda: owned.running(job) == [False], "the job's end")
        assert expiry(owned, "carol") == "1"


@pytest.mark.parametrize("before, during, after", [("99999", None, "99999"), ("1", None, "1"), ("", "1", "1"),
                                                   ("", "99999", "99999")])
def test_lifting_a_ban_keeps_an_administrators_expiry(owned, before, during, after):
    owned.box.run("usermod", "--expiredate", before, "alice")
    owned.command("ban", ALICE)
    if during:
        owned.box.run("usermod", "--expiredate", during, "alice")
        owned.refresh()
    assert expiry(owned) == ("1" if after == "1" else BAN_EXPIRY)
    owned.box.shell(f"rm {DROP_INS}/*")
    assert "unlocked" in owned.refresh() and expiry(owned) == after


def test_only_a_lasting_change_of_its_own_config_unlocks(owned):
    owned.command("ban", ALICE)
    policy(owned, path="/etc/security/other.yaml")
    assert owned.refresh("--config", "/etc/security/other.yaml") == ""

    owned.box.shell(f"mv {DROP_INS} /etc/away; rm /run/pam-k8s-oidc/new-accounts.lock")
    refresh = owned.start_command("refresh", "--sessions-only")
    wait_until(owned.box.path("/run/pam-k8s-oidc/new-accounts.lock").exists, "the first reading")
    owned.box.shell(f"mv /etc/away {DROP_INS}")
    assert refresh.communicate()[0] == ""

    owned.box.shell(f"rm {DROP_INS}/*; echo typo >>{CONFIG}")
    shell_of_bob = start(owned, "bob")
    assert "no account is locked until the config loads" in owned.command("ban", "corp:bob", status=2)
    assert "nobody is banned" in owned.command("ban", "--unseen", "carol", status=1)
    assert "no account is locked or unlocked" in owned.refresh(status=2)
    assert (expiry(owned), expiry(owned, "bob"), owned.running(shell_of_bob)) == (BAN_EXPIRY, "", [True])
    policy(owned)
    owned.refresh()
    assert (expiry(owned), expiry(owned, "bob")) == ("", BAN_EXPIRY)


def test_ban_refuses_a_name_that_it_doubts(owned):
    for arguments, words in [(["corp:alcie"], "--unseen"), (["alice"], "lacks the prefix"),
                             (["--unseen", "corp:a*"], "not a wildcard"), (["--before-now", ALICE], "bare tokens")]:
        said = owned.command("ban", *arguments, status=1)
        assert "nobody is banned" in said and words in said and ("provider too" in said) == ("bare" in words)
    assert "control characters" in owned.command("ban", "--unseen", "corp:a\n- x", status=2)
    assert "only root" in owned.command("ban", ALICE, status=2, user="client")
    assert "there is no config" in owned.command("ban", ALICE, "--config", "/etc/typo.yaml", status=2)
    assert drop_ins(owned) == []


@pytest.mark.parametrize("name", ["../../x", 'a"]}, {users: [b', "\\n #: zo\u00eb \U0001f600", "x" * 400])
def test_a_username_stays_text_in_the_drop_in(owned, name):
    owned.command("ban", "--unseen", f"corp:{name}")
    assert [row["name"] for row in json.loads(owned.command("check", "--json"))["denied"]] == [f"corp:{name}"]
    owned.command("unban", f"corp:{name}")
    assert drop_ins(owned) == []


def test_ban_breaks_no_config_that_loads(owned):
    owned.box.shell(f"mkdir {DROP_INS}; for n in $(seq 4000); do echo '#' >{DROP_INS}/$n.yaml; done")
    assert "past the limit of 4000 drop-ins" in owned.command("ban", ALICE, status=1)
    assert passes(owned, "alice")


def test_ban_says_that_another_configs_session_goes_on(owned):
    shell = owned.login("alice")
    policy(owned, path="/etc/security/other.yaml")
    owned.edit_record(shell.id, config="/etc/security/other.yaml")
    assert "ban again with --config /etc/security/other.yaml" in owned.command("ban", ALICE, status=1)


def test_before_now_stops_a_stolen_laptop_and_lets_the_owner_sign_in_again(owned):
    policy(owned, source=BOUND)
    stolen = SignIn(owned.issuer, sub="alice", groups=["staff"])
    assert passes(owned, "alice", stolen.later())
    said = owned.command("ban", "--before-now", ALICE)
    assert "provider too" in said and expiry(owned) == ""
    assert not passes(owned, "alice", stolen.later(token=stolen.renewed_with())) and owned.reasons()[-1] == "denied"
    assert passes(owned, "alice", SignIn(owned.issuer, laptop="new", sub="alice", groups=["staff"]).fresh())
    owned.command("unban", ALICE)
    assert passes(owned, "alice", stolen.later())


def test_unban_names_each_rule_that_still_denies(owned):
    owned.command("ban", ALICE)
    owned.write(f"{DROP_INS}/team.yaml", to_yaml({"deny": [{"from": "corp", "claims": {"sub": "alice"}}]}))
    owned.write(f"{DROP_INS}/older.yaml", to_yaml({"deny": [{"users": [ALICE.upper()]}]}))
    said = owned.command("unban", ALICE, status=1)
    assert re.findall(r"(\w+)\.yaml:\d+ still denies", said) == ["older", "team"] and expiry(owned) == BAN_EXPIRY
