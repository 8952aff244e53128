#!/bin/sh -e
# Prepares the root of tests/systems.d/selinux, from inside it. At boot, root's console runs test_selinux.py.

useradd --system --user-group --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin _pam-k8s-oidc
useradd --create-home client
ldconfig
cp debian/pam-configs/k8s-oidc /usr/share/pam-configs/
echo bastion >/etc/hostname
echo 127.0.0.1 localhost bastion bastion.example.com sso.example.com >/etc/hosts
echo "bastion,bastion.example.com $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/etc/ssh/ssh_known_hosts
: >/etc/resolv.conf
rm -f /usr/sbin/policy-rc.d /etc/update-motd.d/*
systemctl enable serial-getty@ttyS1.service
systemctl mask getty-static.service getty@tty1.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
    e2scrub_all.timer e2scrub_reap.service fstrim.timer

mkdir -p /etc/systemd/system/serial-getty@ttyS0.service.d
cat >/etc/systemd/system/serial-getty@ttyS0.service.d/root.conf <<'END'
[Service]
ExecStart=
ExecStart=/sbin/agetty --autologin root --noclear ttyS0 dumb
END
cat >/root/.profile <<'END'
systemctl is-system-running --wait
(cd /src/tests/e2e && CI=true PAM_K8S_OIDC_PREFIX=/usr python3 -m pytest -v -rN --color=no -m systems test_selinux.py)
echo "pytest exited with $?."
systemctl poweroff --force
END

make -C packaging/selinux -f /usr/share/selinux/devel/Makefile pam_k8s_oidc.pp
semodule --noreload --install packaging/selinux/pam_k8s_oidc.pp
install -d /etc/pam-k8s-oidc-accounts
# Every account but root and alice is confined. semanage takes no name that has no account yet.
semanage login --noreload --modify --seuser staff_u __default__
echo alice:unconfined_u:s0-s0:c0.c1023 >>/etc/selinux/default/seusers
setfiles -m -F -e /proc -e /sys -e /dev /etc/selinux/default/contexts/files/file_contexts /
