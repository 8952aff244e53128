"""The fixture `people`: a Bastion that records sessions, in a PID namespace of its own."""

import pytest

from .bastion import Bastion
from .system import need_audit_sessions

SESSION_LINE = "session optional pam_k8s_oidc.so"


def start_afresh(people):
    """Ends every session, and undoes what a test may have changed. The cache stays."""
    while people.shells:
        people.shells.pop().child.close(force=True)
    assert people.box.init, "pkill needs a PID namespace"
    people.box.shell("pkill -KILL -U deploy,ops,client || true; rm -rf /run/pam-k8s-oidc /home/*/.pam_environment")
    people.session_lines(SESSION_LINE)
    people.policy()
    people.sudoers()
    people.stack("@include token-or-password")
    people.box.syslog(clear=True)
    return people


@pytest.fixture(scope="module")
def shared_people(new_sandbox, ca):
    need_audit_sessions()
    made = Bastion(new_sandbox(pids=True), ca)
    made.record_sessions()
    yield made
    start_afresh(made)
    made.server.stop()


@pytest.fixture
def people(shared_people):
    return start_afresh(shared_people)
