"""What counts as a token, how it arrives, and what the hooks return."""

import glob

import pytest

from support.system import need_program
from support.tokens import parts


@pytest.fixture(autouse=True)
def trusted(host, issuer):
    host.trust(issuer.offline_source(host))


def item_module(name):
    """pam_wrapper's pam_get_items copies PAM items to PAM's environment; pam_set_items sets them from environ."""
    found = glob.glob(f"/usr/lib*/**/pam_wrapper/{name}.so") or [need_program(f"{name}.so", "libpam-wrapper")]
    return found[0]


def test_a_whole_token_takes_one_hidden_prompt(host, issuer):
    result = host.login(issuer.token()).expect("ok")
    assert (result.prompts, result.echoed_prompts, result.messages) == (["Password: "], [], [])
    assert result.user == "guest"


@pytest.mark.parametrize("form", [" {}", "{}\n", "{}\r\n", "\t {} \t"])
def test_white_space_around_the_answer_is_dropped(host, issuer, form):
    token = issuer.token_of_size(1100)
    host.login(form.format(token)).expect("ok")
    host.login(*map(form.format, parts(token))).expect("ok")


@pytest.mark.parametrize("password", ["", "correct horse battery staple", "eyJ" + "a" * 60, "1/2:" + "a" * 59,
                                      "eyJ" + "a" * 60 + " " * 9, "x" * 2000, "EYJ" + "a" * 99, "1/:" + "a" * 99,
                                      "1/2" + "a" * 99, "Bearer eyJ" + "a" * 99, b"\xff" * 99], ids=lambda p: p[:12])
def test_a_password_is_passed_over_before_the_config_is_read(host, password):
    host.config.unlink()
    result = host.login(password).expect("not-a-token")
    assert (result.prompts, result.messages, result.log) == (["Password: "], [], [])


def test_64_bytes_make_a_token(host):
    host.login("eyJ" + "a" * 61).expect("malformed")


def test_debug_notes_a_password_without_showing_it(host):
    host.stack(f"auth required {host.module('debug')}")
    result = host.login("correct horse battery staple")
    assert result.code == "PAM_CRED_INSUFFICIENT" and "not-a-token" in result.log[0]


@pytest.mark.parametrize("size", [600, 1001, 1100, 4096, 16384, 65536])
def test_a_token_arrives_whole_or_in_parts(host, issuer, size):
    token = issuer.token_of_size(size)
    host.login(token).expect("ok")
    pieces = parts(token)
    result = host.login(*pieces).expect("ok")
    assert result.prompts == ["Password: ", *(f"Token part {k}/{len(pieces)}: " for k in range(2, len(pieces) + 1))]
    assert not result.echoed_prompts


def test_pieces_may_have_any_size(host, issuer):
    host.login(*parts(issuer.token(), 5000)).expect("ok")
    host.login(*parts(issuer.token(), 60)).expect("ok")


def test_more_than_64_kib_is_too_large(host, issuer):
    token = issuer.token_of_size(65537)
    host.login(token).expect("too-large")
    assert len(host.login(*parts(token)).expect("too-large").prompts) == 132


@pytest.mark.parametrize("spoil, reason", [(lambda issuer: issuer.token_of_size(1600, exp=1), "expired"),
                                           (lambda issuer: "eyJ" + "!" * 1597, "malformed")])
def test_every_part_is_read_before_the_token_is_judged(host, issuer, spoil, reason):
    assert len(host.login(*parts(spoil(issuer))).expect(reason).prompts) == 4


def test_every_part_is_read_even_with_a_broken_config(host, issuer):
    host.config.write_text("broken")
    assert len(host.login(*parts(issuer.token_of_size(1600))).expect("config").prompts) == 4


@pytest.mark.parametrize("order, prompts", [([1, 2, 3], 1), ([0, 2, 1, 3], 2), ([0, 0, 0, 0], 2), ([0, 1, 1, 3], 3)])
def test_a_part_out_of_order_ends_the_attempt(host, issuer, order, prompts):
    pieces = parts(issuer.token_of_size(1600))
    assert len(host.login(*(pieces[index] for index in order)).expect("truncated").prompts) == prompts


@pytest.mark.parametrize("label", ["2/5:", "", "2/4"])
def test_a_part_must_carry_its_label(host, issuer, label):
    first, second, *rest = parts(issuer.token_of_size(1600))
    assert len(host.login(first, label + second[4:], *rest).expect("truncated").prompts) == 2


@pytest.mark.parametrize("label, reason", [("1/133:", "too-large"), ("1/4294967298:", "too-large"),
                                           (f"1/{'9' * 30}:", "too-large"), ("0/2:", "truncated"),
                                           ("1/0:", "truncated")])
def test_an_impossible_label_ends_the_attempt(host, issuer, label, reason):
    assert len(host.login(label + issuer.token()).expect(reason).prompts) == 1


@pytest.mark.parametrize("size, limit", [(1100, 1023), (1024, 1023), (3000, 1023), (4200, 4095), (9000, 4095)])
def test_a_token_cut_by_a_known_limit_is_truncated(host, issuer, size, limit):
    host.login(issuer.token_of_size(size)[:limit]).expect("truncated", limit)


@pytest.mark.parametrize("size", [1023, 4095])
def test_a_token_that_just_fits_a_limit_logs_in(host, issuer, size):
    host.login(issuer.token_of_size(size)).expect("ok")


def test_a_failed_conversation_lets_no_one_in(host, issuer):
    assert host.login(None).code not in ("PAM_SUCCESS", "PAM_PERM_DENIED")  # libpam's answer to a lone PAM_IGNORE
    host.login(parts(issuer.token())[0], None).expect("truncated")


def test_only_a_password_is_left_for_later_modules(host, issuer):
    host.stack(f"auth optional {host.module()}", f"auth required {item_module('pam_get_items')}")
    assert host.login(" a password ").env["PAM_AUTHTOK"] == " a password "
    pieces = parts(issuer.token_of_size(1600))
    for answers in [issuer.token()], [issuer.token(exp=1)], pieces, pieces[1:]:
        assert not host.login(*answers).env.get("PAM_AUTHTOK")


@pytest.mark.parametrize("argument", ["", "try_first_pass", "use_first_pass"])
def test_an_earlier_modules_answer_is_used(host, issuer, argument):
    host.stack(f"auth required {item_module('pam_set_items')}", f"auth required {host.module(argument)}")
    assert host.login(env={"PAM_AUTHTOK": issuer.token()}).expect("ok").prompts == []


def test_only_use_first_pass_forbids_a_prompt(host, issuer):
    host.stack(f"auth required {host.module('try_first_pass')}")
    host.login(issuer.token()).expect("ok")
    host.stack(f"auth required {host.module('use_first_pass')}")
    result = host.login(issuer.token())
    assert result.code != "PAM_SUCCESS" and result.prompts == []


@pytest.mark.parametrize("argument, word", [("confg=/etc/x", "confg"), ("config=relative.yaml", "absolute"),
                                            ("helper=relative", "absolute")])
def test_a_bad_module_argument_is_a_config_error(host, issuer, argument, word):
    host.stack(f"auth required {host.module(argument)}")
    host.login(issuer.token()).expect("config", word)


def test_each_attempt_on_a_handle_stands_alone(host, issuer):
    with host.pam() as pam:
        pam.authenticate(issuer.token(exp=1)).expect("expired")
        pam.authenticate("a password").expect("not-a-token")
        pam.authenticate(issuer.token()).expect("ok")
        assert not pam.authenticate(issuer.token(exp=1)).expect("expired").env


def test_the_other_hooks_succeed_after_a_login(host, issuer):
    with host.pam() as pam:
        pam.authenticate(issuer.token()).expect("ok")
        assert (pam.acct_mgmt().code, pam.setcred().code) == ("PAM_SUCCESS", "PAM_SUCCESS")


@pytest.mark.parametrize("before", ["nothing", "a password", "a refusal"])
def test_the_other_hooks_ignore_a_user_who_was_not_authenticated(host, issuer, before):
    host.stack(*(line for kind in ("auth", "account") for line in (
        f"{kind} [ignore=ignore success=done default=die] {host.module()}",
        f"{kind} required pam_debug.so acct=user_unknown")))
    with host.pam() as pam:
        if before != "nothing":
            pam.authenticate(issuer.token(exp=1) if before == "a refusal" else before)
        assert pam.acct_mgmt().code == "PAM_USER_UNKNOWN"


def test_setcred_alone_is_ignored(host):
    host.stack(f"auth [ignore=ignore success=done default=die] {host.module()}",
               "auth required pam_debug.so cred=user_unknown")
    with host.pam() as pam:
        assert pam.setcred().code == "PAM_USER_UNKNOWN"
