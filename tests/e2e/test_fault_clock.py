"""A wall clock that jumps, forwards or back: between logins, and in the middle of one."""

import re

import pytest
from support.faults import replies
from support.faults.application import Application, login, stopped
from support.faults.clock import Clock
from support.faults.scenes import KEY_SOURCES, Scene
from support.issuer import Issuer
from support.system import CHECKOUT, run
from support.tokens import ABSENT, Key, claims_of, now

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400


@pytest.fixture
def clock(host):
    return Clock(host)


@pytest.fixture
def application(host, clock):
    with Application(host, **clock.options) as application:
        yield application


def test_a_token_is_judged_by_the_clock_of_the_moment(host, issuer, clock, application):
    host.trust(issuer.offline_source(host))
    token = issuer.token()
    for offset, reason in ((0, "ok"), (HOUR, "expired"), (-HOUR, "not-yet-valid"), (100 * YEAR, "expired"),
                           (-now(), "not-yet-valid"), (0, "ok")):
        clock.set(offset)
        application.login(token).expect(reason)


@pytest.mark.parametrize("jump", [-YEAR, YEAR], ids=["back", "forwards"])
@pytest.mark.parametrize("name", ["keys", "review"])
def test_a_jump_during_a_request_does_not_move_the_timeout(host, serve, ca, clock, application, name, jump):
    scene = Scene(name, host, serve(), ca, timeout="1s")
    scene.sources[0].update({"jwksUrl": scene.issuer.jwks_url} if name == "keys" else {})
    scene.configure()
    scene.respond(then=lambda request: clock.set(jump) or replies.hang(request))
    assert application.login(scene.answer).within(1).expect("unavailable", "timed out").seconds >= 0.99


def test_a_jump_does_not_end_a_browser_sign_in(host, serve, ca, clock, application):
    scene = Scene("browser_token", host, serve(), ca)
    scene.code_seconds = 600
    scene.sources = [scene.issuer.offline_source(host, caFile=ca.file, deviceFlow={})]
    scene.configure()
    scene.respond(lambda request: clock.set(DAY) or replies.Reply({"error": "authorization_pending"}, 400),
                  then=lambda request: {"id_token": scene.token(iat=now(DAY), exp=now(DAY + 600))})
    application.login(scene.answer).expect("ok")


@pytest.mark.parametrize("jump", [-YEAR, YEAR], ids=["back", "forwards"])
@pytest.mark.parametrize("name", KEY_SOURCES)
def test_after_a_jump_cached_keys_are_not_trusted(host, serve, ca, name, jump):
    scene = Scene(name, host, serve(), ca)
    with Application(host) as application:
        application.login(scene.answer).expect("ok")
        host.age_cache(jump)
        scene.respond(replies.UNAVAILABLE)
        application.login(scene.answer).expect("unavailable", "HTTP 503")

        host.age_cache(jump)  # Nor does the pause after that failure outlast a jump.
        scene.issuer.publish(key := Key(name="next"))
        application.login(scene.answer).expect("signature")
        application.login(scene.token(key=key)).expect("ok")
    assert scene.fetches() == 3


@pytest.mark.parametrize("jump", [-YEAR, YEAR], ids=["back", "forwards"])
def test_a_jump_does_not_prolong_the_lock_of_a_stopped_login(host, serve, ca, jump):
    scene = Scene("keys", host, serve(), ca, timeout="1h")
    arrived, release = scene.hold()
    with Application(host) as holder:
        holder.begin(scene.answer)
        assert arrived.wait(30)
        with stopped(holder.verifier()):
            host.age_cache(jump)
            login(host, scene.answer).expect("ok")
        release.set()
        holder.outcome().expect("ok")


def test_a_plugins_credential_is_renewed_after_a_jump(host, serve, ca, clock, application):
    scene = Scene("plugin", host, serve(), ca)
    for runs, offset in enumerate((0, 200 * YEAR, -DAY), 1):
        clock.set(offset)
        application.login(scene.token(iat=now(offset), exp=now(offset + 600))).expect("ok")
        assert len(scene.runs()) == runs


@pytest.fixture
def single_use(host, issuer):
    host.trust(issuer.offline_source(host, singleUse=True))


def test_a_used_token_stays_used_when_the_clock_goes_forwards_and_back(host, issuer, single_use, clock, application):
    application.login(token := issuer.token()).expect("ok")
    (record,) = host.state.glob("used/*/*")
    clock.set(DAY)
    application.login(issuer.token(iat=now(DAY), exp=now(DAY + 600))).expect("ok")
    assert not record.exists(), "that login should have cleared the record"
    clock.set(0)
    application.login(token).expect("replayed")


def test_a_used_token_stays_used_when_the_clock_goes_back(issuer, single_use, clock, application):
    application.login(token := issuer.token(iat=now(-2 * HOUR))).expect("ok")
    clock.set(-HOUR)
    application.login(token).expect("replayed")
    application.login(issuer.token(iat=now(-HOUR), exp=now(600 - HOUR))).expect("ok")


def test_new_tokens_work_once_a_clock_that_ran_ahead_is_put_right(host, issuer, single_use, clock, application):
    application.login(long_lived := issuer.token(iat=now(-60), exp=now(12 * HOUR))).expect("ok")
    (record,) = host.state.glob("used/*/*")
    clock.set(YEAR)
    host.refresh(**clock.options)  # as the timer does
    assert not record.exists()
    clock.set(0)
    application.login(long_lived).expect("replayed")
    application.login(issuer.token()).expect("ok")


def dated(issuer, issued, lifetime=300, **claims):
    return issuer.token(**{"iat": issued, "exp": issued + lifetime, **claims})


@pytest.mark.parametrize("jump", [HOUR, DAY, YEAR], ids=["hour", "day", "year"])
@pytest.mark.parametrize("crowd", [0, 1000], ids=["quiet", "busy"])
def test_host_and_issuer_run_ahead_for_15_minutes(host, issuer, serve, ca, clock, application, jump, crowd):
    other, start = Issuer(serve(), ca), now()
    host.trust(issuer.source(singleUse=True), other.source(name="other", singleUse=True))

    def log_in(second, reason="ok", token=None, words=()):
        """Sets the clock to this second after the start. The token is a new one, unless one is given."""
        clock.set(start + second - now())
        application.login(token := token or dated(issuer, start + second)).expect(reason, *words)
        return token

    def others_log_in(second):
        for number in range(crowd):
            issued = start + second + number // 2
            expires = issued + 300 + number % 2
            host.write(f"state/used/{expires // 600}/{number:064x}.{expires}.{issued}", "")

    before = [log_in(0), log_in(0, token=dated(issuer, start, 12 * HOUR)),
              log_in(0, token=dated(issuer, start, iat=ABSENT))]
    others_log_in(-500)
    others_log_in(jump)
    during = {second: log_in(second) for second in range(jump, jump + 900, 100)}
    clock.set(start + jump + 900 - now())
    assert host.refresh(**clock.options).returncode == 0

    for source in issuer, other:
        for claims in {}, {"lifetime": 12 * HOUR}, {"iat": ABSENT}:
            log_in(900, "replayed", log_in(900, token=dated(source, start + 900, **claims)))
    for token in before:
        log_in(0, "replayed", token)
    log_in(jump, "replayed", during[jump], ["has since been set back"])
    for second, token in during.items():
        log_in(second, "replayed", token)
    log_in(jump + 901)


@pytest.mark.parametrize("has_iat", [True, False], ids=["EXP.IAT", "EXP"])
def test_the_mark_of_release_0_1_0_holds_and_the_documented_steps_split_it(host, issuer, single_use, clock, application,
                                                                           has_iat):
    def token(offset, lifetime=300):
        return dated(issuer, now(offset), lifetime, **({} if has_iat else {"iat": ABSENT}))

    before, during = token(-60, 12 * HOUR), token(YEAR)
    claims = claims_of(during)
    host.write("state/used/cleared", "{exp}.{iat}".format(**claims) if has_iat else str(claims["exp"]), 0o600)
    host.write("state/used/10/" + "0" * 64 + ".6000.5000", "")  # Removing this record writes the file again.
    for refused in before, token(0):
        application.login(refused).expect("replayed", "from 1970", "A range that starts in 1970")

    [steps] = re.findall(r"(?s)### A range that starts in 1970.*?```sh\n(.*?)```",
                         (CHECKOUT / "CHANGELOG.md").read_text())
    assert steps.count("/var/lib/pam-k8s-oidc") == 1
    run("sh", "-ec", steps.replace("/var/lib/pam-k8s-oidc", str(host.state)))
    application.login(before).expect("replayed")
    clock.set(later := 2 if has_iat else DAY)
    application.login(token(later)).expect("ok")
    clock.set(YEAR)
    application.login(during).expect("replayed")
