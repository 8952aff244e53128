"""Where the product under test is installed, and the environment it runs in.

PAM_K8S_OIDC_PREFIX names the installation, which every user must be able to read. PAM_K8S_OIDC_PRELOAD names a
sanitizer's runtime, for a build that needs it loaded before the module.
"""

import os
from pathlib import Path

from .system import PATH

PREFIX = Path(os.environ.get("PAM_K8S_OIDC_PREFIX", "/usr/local")).absolute()
MODULE = PREFIX / "lib/security/pam_k8s_oidc.so"
VERIFIER = PREFIX / "libexec/pam-k8s-oidc-verify"
HELPER = PREFIX / "libexec/pam-k8s-oidc-fetch"
COMMAND = PREFIX / "bin/pam-k8s-oidc"
PRELOAD = os.environ.get("PAM_K8S_OIDC_PRELOAD", "").split()
SANITIZER_OPTIONS = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}


def launcher(env=None, preload=(), uid=None, under=(), sandbox=None):
    """The words to put before a program so that it starts with nothing of the tester's environment.

    env: variables to add. uid: run as this user and group id. under: a command to run it under, such as strace.
    sandbox: a Sandbox to run it in.
    """
    variables = {"PATH": PATH, "LC_ALL": "C.UTF-8", **SANITIZER_OPTIONS}
    if preload:
        variables["LD_PRELOAD"] = " ".join(preload)
    variables.update(env or {})
    words = [*(sandbox.enter() if sandbox else []), *under]
    if uid is not None:
        words += ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    return [*map(str, words), "env", "-i", *(f"{name}={value}" for name, value in variables.items())]
