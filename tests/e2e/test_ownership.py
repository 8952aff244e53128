"""Nobody but root and the effective user may be able to change what a login trusts."""

import json
import os
import shutil

import pytest

from support.system import need_root
from support.tokens import ABSENT

STRANGER_UID = 4321


@pytest.fixture(params=["config", "caFile", "jwksFile", "kubeconfig", "certificate-authority", "tokenFile", "cache"])
def trusted(request, host, issuer, fake_cluster):
    """A path that a login relies on, in a directory of its own, and a token for that login."""
    name, token = request.param, issuer.token()
    path = host.dir / "inner" / name
    path.parent.mkdir()
    if name == "config":
        host.config = path
        host.stack(f"auth required {host.module()}")
        host.trust(issuer.source())
    elif name == "cache":
        path.mkdir()
        host.trust(issuer.source(), cache={"dir": path})
    elif name == "caFile":
        host.trust(issuer.source(caFile=host.write(path, issuer.ca.pem)))
    elif name == "jwksFile":
        host.trust(issuer.source(jwksFile=host.write(path, json.dumps(issuer.jwks)), caFile=ABSENT))
    else:
        kubeconfig = fake_cluster.kubeconfig({"tokenFile": "tokenFile"}, **{
            "certificate-authority": "certificate-authority", "certificate-authority-data": ABSENT})
        files = {"certificate-authority": issuer.ca.pem, "tokenFile": "credential", "kubeconfig": kubeconfig}
        for file, content in files.items():
            host.write(path.parent / file, content)
        host.trust(fake_cluster.source(host, kubeconfig=path.parent / "kubeconfig"))
        token = fake_cluster.token()
    return path, token


@pytest.mark.parametrize("bit", [0o020, 0o002], ids=["group", "others"])
def test_a_path_that_others_can_write_or_replace_is_refused(host, trusted, bit):
    path, token = trusted
    for culprit in path, path.parent, host.dir:
        mode = culprit.stat().st_mode
        culprit.chmod(mode | bit)
        host.login(token).expect("config", culprit, "writable")
        culprit.chmod(mode)
    host.login(token).expect("ok")


def test_a_strangers_path_serves_only_that_stranger(host, trusted):
    need_root()
    path, token = trusted
    for culprit in path, path.parent:
        os.chown(culprit, STRANGER_UID, -1)
        host.login(token).expect("config", culprit, "owner")
        host.login(token, uid=STRANGER_UID + 1).expect("config", culprit, "owner")
        host.login(token, uid=STRANGER_UID).expect("ok")
        os.chown(culprit, 0, -1)


def test_a_sticky_directory_protects_its_files(host, trusted):
    path, token = trusted
    path.parent.chmod(0o1777)
    host.login(token).expect("ok")


def test_a_link_is_as_safe_as_its_target(host, trusted):
    path, token = trusted
    target = host.dir / "elsewhere" / path.name
    target.parent.mkdir()
    shutil.move(path, target)
    path.symlink_to(f"../elsewhere/{path.name}")
    host.login(token).expect("ok")
    target.parent.chmod(0o777)
    host.login(token).expect("config", "elsewhere is writable")


def test_a_strangers_link_in_a_sticky_directory_is_refused(host, issuer):
    need_root()
    link = host.dir / "ca.crt"
    link.symlink_to(issuer.ca.file)
    os.lchown(link, STRANGER_UID, -1)
    host.dir.chmod(0o1777)
    host.trust(issuer.source(caFile=link))
    host.login(issuer.token()).expect("config", link)


def test_the_real_user_of_a_setuid_host_is_a_stranger(host, issuer):
    need_root()
    host.trust(issuer.source())
    os.chown(host.config, STRANGER_UID, -1)
    host.login(issuer.token(), under=["setpriv", f"--ruid={STRANGER_UID}"]).expect("config", "owner")


def test_a_sticky_cache_directory_is_refused(host, issuer):
    host.trust(issuer.source())
    host.cache.chmod(0o1777)
    host.login(issuer.token()).expect("config", host.cache)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path.name)],
                         ids=["pipe", "directory", "loop"])
def test_a_config_that_is_no_file_is_refused_at_once(host, issuer, make):
    make(host.config)
    host.login(issuer.token()).expect("config", host.config)


@pytest.mark.parametrize("mode, read_only, reason", [("1777", False, "ok"), ("0777", True, "ok"), ("2777", True, "ok"),
                                                     ("0777", False, "config")])
def test_a_config_map_as_the_kubelet_mounts_it(host, issuer, sandbox, mode, read_only, reason):
    host.trust(issuer.source(caFile="ca.crt"))
    sandbox.shell(f"""
        mkdir -m {mode} /run/volume; cd /run/volume
        mkdir ..2024_01_01; cp {host.config} {issuer.ca.file} ..2024_01_01
        ln -s ..2024_01_01 ..data; ln -s ..data/k8s_oidc.yaml ..data/ca.crt .
        mkdir /etc/bastion; mount --bind -o {'ro' if read_only else 'rw'} /run/volume /etc/bastion""")
    host.config = "/etc/bastion/k8s_oidc.yaml"
    host.stack(f"auth required {host.module()}")
    host.login(issuer.token(), sandbox=sandbox).expect(reason)
