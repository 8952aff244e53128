"""The fixtures. Each starts what it needs and stops it again; the classes in support/ say what they can do.

    host       a config, a PAM stack and the ways to log in (support/host.py)
    issuer     an OIDC issuer under the test's control, on an HTTPS server of its own
    serve      makes more loopback HTTPS servers
    cluster    a real kube-apiserver, shared by all tests; `start_cluster` makes others, and `fake_cluster` lies
    provider   a real OpenID provider, shared by all tests
    keycloak   a real Keycloak, only for tests that are marked `systems`
    sandbox    a mount namespace with its own /etc, for root only
    pids       a PID namespace, for a test of code that ends processes; for root only
    ca         the authority behind every server's certificate
    new_dir    makes directories that every user can read, which pytest's tmp_path is not
"""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import product  # noqa: E402
from support.cluster import Cluster, Etcd, FakeCluster  # noqa: E402
from support.host import Host  # noqa: E402
from support.https import Server  # noqa: E402
from support.issuer import Issuer  # noqa: E402
from support.keycloak import Keycloak  # noqa: E402
from support.pam import compile_driver  # noqa: E402
from support.pids import PidNamespace  # noqa: E402
from support.pki import Authority  # noqa: E402
from support.provider import Provider  # noqa: E402
from support.sandbox import Sandbox  # noqa: E402

# These files take longest, mostly in waits. They start first, so that the run does not end with idle cores.
SLOWEST = ["session_kinds", "endings", "enable", "refresh_sessions", "ban", "owners", "withdrawn_keys", "fault_network",
           "sessions", "init_meaning", "new_accounts", "ssh", "clients_guide", "windows", "verifier", "rbac"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests whose fixtures need root or a real server")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    places = {f"test_{name}.py": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
    if config.getoption("--quick"):
        items[:] = [item for item in items
                    if not {"etcd", "provider", "sandbox", "new_sandbox", "pids"} & set(item.fixturenames)]


def pytest_configure():
    os.umask(0o022)  # The module refuses files that a group can write.
    # Under nohup, `&` or perf, some of these are ignored. Children would inherit that, but not a handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU,
                   signal.SIGUSR2):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_report_header():
    return f"product: {product.PREFIX} (set by PAM_K8S_OIDC_PREFIX)"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"With CI=true a skip is a failure: {report.longrepr}"


@contextlib.contextmanager
def stopping_all(make):
    """Gives a function like `make`, and at the end stops all that it made."""
    with contextlib.ExitStack() as stack:
        def start(*arguments, **options):
            started = make(*arguments, **options)
            stack.callback(started.stop)
            return started

        yield start


@pytest.fixture(scope="session")
def new_dir():
    """new_dir("name") is a new directory, mode 0755, that lasts until the end of the run."""
    def make(name, parent=None):
        path = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent)).resolve()
        path.chmod(0o755)
        return path

    top = make("pam-k8s-oidc-tests")
    yield lambda name: make(name, top)
    shutil.rmtree(top)


@pytest.fixture(scope="session")
def ca(new_dir):
    return Authority(new_dir("ca") / "trusted")


@pytest.fixture(scope="session")
def other_ca(new_dir):
    """An authority that nothing trusts."""
    return Authority(new_dir("ca") / "other")


@pytest.fixture(scope="session")
def new_host(new_dir):
    """new_host() is a Host, for a fixture of wider scope or a test that needs two."""
    driver = compile_driver(new_dir("driver"))
    return lambda: Host(new_dir("host"), driver)


@pytest.fixture
def host(new_host):
    return new_host()


@pytest.fixture
def serve(ca):
    """serve() is a new https.Server with a certificate from `ca`; it also takes Server's own arguments."""
    with stopping_all(lambda *arguments: Server(*arguments or [ca.server()])) as start:
        yield start


@pytest.fixture
def issuer(serve, ca):
    return Issuer(serve(), ca)


@pytest.fixture
def fake_cluster(serve, ca):
    return FakeCluster(serve(), ca)


@pytest.fixture(scope="session")
def etcd(new_dir):
    with stopping_all(Etcd) as start:
        yield start(new_dir("etcd"))


@pytest.fixture(scope="session")
def cluster(new_dir, etcd, ca):
    with stopping_all(Cluster) as start:
        yield start(new_dir("cluster"), etcd, ca)


@pytest.fixture(scope="module")
def start_cluster(new_dir, etcd, ca):
    """start_cluster(*flags, issuer_url=...) is another Cluster, until the end of the file. It takes seconds."""
    with stopping_all(lambda *flags, **options: Cluster(new_dir("cluster"), etcd, ca, *flags, **options)) as start:
        yield start


@pytest.fixture(scope="session")
def provider(new_dir, ca):
    with stopping_all(Provider) as start:
        yield start(new_dir("provider"), ca)


@pytest.fixture(scope="session")
def keycloak(new_dir, ca):
    with stopping_all(Keycloak) as start:
        yield start(new_dir("keycloak"), ca)


@pytest.fixture(scope="module")
def new_sandbox(new_dir):
    """new_sandbox(**options) is a Sandbox that lasts until the end of the file, for tests that share one."""
    with stopping_all(lambda **options: Sandbox(new_dir("sandbox"), **options)) as start:
        yield start


@pytest.fixture
def sandbox(new_dir):
    with stopping_all(Sandbox) as start:
        yield start(new_dir("sandbox"))


@pytest.fixture
def pids():
    with stopping_all(PidNamespace) as start:
        yield start()
