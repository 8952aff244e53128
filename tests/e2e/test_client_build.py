"""`./configure --disable-module`: built and run with glibc, linked and run with musl, and linked for macOS."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import source
from support.client import asker
from support.host import to_yaml
from support.system import PATH, SUPPORT, install_once, need_program, run
from support.tokens import Key, now, ssh_parts

pytestmark = pytest.mark.systems

TOKEN = Key().sign({"iss": "https://a.test", "aud": "b", "exp": now(86400), "padding": "x" * 1300})
PROMPTS = [f"(deploy@bastion) {text}: " for text in ("Password", "Token part 2/3", "Token part 3/3")]
COMMAND, HELPER = "pam-k8s-oidc", "pam-k8s-oidc-fetch"
LIBRARY_NAME = r"(json|yaml|curl|EVP|OPENSSL|OSSL|CRYPTO|SSL|X509|BIO|PEM|BN|ECDSA|d2i)_\w+"
# Of glibc's own names in the static libraries, these are on paths that the client never takes.
NEVER_CALLED = "__fdelt_chk __fprintf_chk __vfprintf_chk getcontext makecontext setcontext".split()


@pytest.fixture(scope="module")
def built(new_dir):
    """The build directory. It is installed in `prefix` there. A PAM header would be an error."""
    top = new_dir("client")
    source.copy(top / "source")
    for name in "pam_appl", "pam_ext", "pam_modules":
        (top / "include/security").mkdir(parents=True, exist_ok=True)
        (top / f"include/security/{name}.h").write_text("#error the client needs no PAM\n")
    run("sh", "-ec", f"""autoreconf -fi source
        source/configure --disable-module --without-qrencode --enable-werror --prefix={top}/prefix \
            CFLAGS=-O0 CPPFLAGS='-U_FORTIFY_SOURCE -I{top}/include'
        make -j2 install""", cwd=top, timeout=600)
    return top


def try_client(command, home):
    """A profile whose command prints an ExecCredential, under `run` and under `env`."""
    def call(*words):
        return run(*words, env={"PATH": PATH, "HOME": home}, start_new_session=True).stdout

    (home / "credential").write_text(json.dumps({
        "kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1",
        "status": {"token": TOKEN, "expirationTimestamp": "2999-01-01T00:00:00+01:00"}}))
    (home / ".config/pam-k8s-oidc").mkdir(parents=True)
    (home / ".config/pam-k8s-oidc/client.yaml").write_text(to_yaml({"version": 1, "profiles": [
        {"name": "main", "hosts": ["bastion"], "tokenCommand": "cat ~/credential"}]}))
    assert call(command, "token") == TOKEN + "\n"
    assert json.loads(call(command, "run", "--", *asker(*PROMPTS))) == ssh_parts(TOKEN)
    assert json.loads(call("sh", "-c", 'eval "$("$0" env)"; "$@"', command, *asker(*PROMPTS))) == ssh_parts(TOKEN)


def test_it_installs_only_the_client_and_that_works(built, tmp_path, issuer, ca):
    prefix = built / "prefix"
    files = {path.name for path in prefix.rglob("*") if path.is_file()}
    assert files - {f"{COMMAND}.1"} == {COMMAND, HELPER}
    assert "libpam" not in run("ldd", prefix / "bin" / COMMAND, prefix / "libexec" / HELPER).stdout
    try_client(prefix / "bin" / COMMAND, tmp_path)

    done = run(prefix / "bin" / COMMAND, "login", "--issuer", issuer.url, "--client-id", "a", "--host", "b",
               "--ca-file", ca.file, env={"HOME": tmp_path}, check=False)
    assert 'no https URL as "' in done.stderr, "the helper has fetched the discovery document"


def sources(built, program):
    """What the build compiled for this program."""
    other = "fetch" if program == COMMAND else "cli"
    names = (re.sub(r"pam_k8s_oidc(_fetch)?-", "", str(path.relative_to(built).with_suffix(".c")))
             for top in ("common", "cli", "fetch") for path in (built / top).rglob("*.o"))
    return sorted({built / "source" / name.replace(".libs/", "") for name in names if not name.startswith(f"{other}/")})


def cross_build(built, target, libraries):
    """Compiles and links both programs with zig. What `libraries` lack of the libraries' functions, aborts."""
    zig = install_once("zig", lambda directory: ["micromamba", "create", "--yes", "--prefix", directory,
                                                 "--override-channels", "--channel", "conda-forge", "zig=0.15"])
    out, makefile = built / target, (built / "Makefile").read_text()
    (out / "include").mkdir(parents=True)
    for directory in Path("/usr/include"), *Path("/usr/include").glob("*-linux-gnu"):
        for found in (path for name in ("openssl", "curl", "jansson*.h", "yaml.h") for path in directory.glob(name)):
            if found.is_dir():
                shutil.copytree(found, out / "include" / found.name, dirs_exist_ok=True)
            else:
                shutil.copy(found, out / "include")

    def cc(*words):
        return run(zig / "bin/zig", "cc", "-target", target, "-O0", "-fno-sanitize=undefined", *words, timeout=600)

    def compile_one(path):
        name = out / str(path.relative_to(built / "source").with_suffix(".o")).replace("/", "-")
        cc("-c", "-o", name, "-std=c11", "-D_GNU_SOURCE", "-DWITHOUT_MODULE", f"-I{built}/source", "-isystem",
           out / "include",
           *(f'-D{macro}="/none"' for macro in ("BIN_DIR", "LIBEXEC_DIR", "PACKAGE_VERSION", "FETCH_USER")),
           *re.search(r"(?m)^WARNING_CFLAGS = (.*)", makefile)[1].split(), path)
        return name

    with ThreadPoolExecutor(2) as pool:
        paths = sorted({*sources(built, COMMAND), *sources(built, HELPER)})
        objects = dict(zip(paths, pool.map(compile_one, paths)))
    used = run(need_program("nm", "binutils"), "-Du", built / COMMAND, built / HELPER).stdout
    for program in COMMAND, HELPER:
        linked = libraries if program == COMMAND else []
        missing = NEVER_CALLED if linked else {match[0] for match in re.finditer(LIBRARY_NAME, used)}
        stubs = out / f"{program}.c"
        stubs.write_text("void abort(void);\n" + "".join(f"void {name}(void) {{ abort(); }}\n" for name in missing))
        cc("-w", "-fno-builtin", "-o", out / program, stubs, *map(objects.get, sources(built, program)), *linked)
    return out / COMMAND


def test_it_links_with_musl_and_the_command_works(built, tmp_path):
    libraries = [subprocess.check_output(["cc", f"-print-file-name=lib{name}.a"], text=True).strip()
                 for name in ("jansson", "yaml", "crypto")]
    target = f"{run('uname', '-m').stdout.strip()}-linux-musl"
    try_client(cross_build(built, target, [SUPPORT / "glibc_names.c", *libraries]), tmp_path)


def test_it_links_for_macos(built):
    assert cross_build(built, "aarch64-macos", []).read_bytes()[:4] == bytes.fromhex("cffaedfe")  # Mach-O
