#!/bin/sh
# Run by boot.py as process 1 of new namespaces, in a throw-away root. Becomes systemd.
set -eu
[ $$ = 1 ] || exit

# The kernel's settings are read-only. Of the cgroups, only the test's own is visible.
mount -t proc proc /proc
mount --bind -o ro /proc/sys /proc/sys
test ! -w /proc/sys/kernel/core_pattern
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs /run
mount -t devpts -o newinstance,gid=5,mode=620,ptmxmode=666 devpts /dev/pts
ln -sf pts/ptmx /dev/ptmx
rm /dev/log

# Nothing starts at boot but what is named below. The usual units would load modules, and empty /tmp.
rm -rf /etc/systemd/system/* /lib/systemd/system/*.target.wants /lib/systemd/system-generators /etc/fstab
ln -s /dev/null /etc/systemd/system/tmp.mount
ln -s /dev/null /etc/systemd/system/systemd-journald-audit.socket
ln -s /dev/null /etc/systemd/system/modprobe@.service
cat >/etc/systemd/system/test.target <<END
[Unit]
Wants=timers.target systemd-journald.service systemd-journald-dev-log.socket dbus.service systemd-logind.service ssh.service
After=systemd-journald.service systemd-journald-dev-log.socket dbus.service systemd-logind.service ssh.service
END
systemd-id128 new >/etc/machine-id

exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog,-audit_read,-wake_alarm \
    env -i container=test /lib/systemd/systemd --unit=test.target
