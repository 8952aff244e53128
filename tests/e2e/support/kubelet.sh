#!/bin/bash
# kubelet.sh COMMAND... runs the command where a kubelet cannot change this machine: in new PID, network, mount, IPC,
# UTS and cgroup namespaces, with no route out. It fails if the machine's sysctls have changed afterwards.
set -euo pipefail

# A kubelet sets these for the whole machine, unless they already read like this.
declare -A wanted=([vm/overcommit_memory]=1 [vm/panic_on_oom]=0 [kernel/panic]=10 [kernel/panic_on_oops]=1
    [kernel/keys/root_maxkeys]=1000000 [kernel/keys/root_maxbytes]=25000000)

sysctls() {
    (cd /proc/sys && grep . "${!wanted[@]}")
}

if [ $$ != 1 ]; then
    before=$(sysctls)
    # The outer directory gives the inner one no controllers.
    top=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)
    cgroup=$(mktemp -d "$top/pam-k8s-oidc.XXXXXX")
    trap 'find "$cgroup" -depth -type d -delete' EXIT
    mkdir "$cgroup/node"
    status=0
    (
        echo "$BASHPID" >"$cgroup/node/cgroup.procs"
        exec unshare --pid --net --mount --ipc --uts --cgroup --fork --kill-child --mount-proc "$0" --inside "$@"
    ) || status=$?
    diff <(echo "$before") <(sysctls)
    echo "This machine's ${#wanted[@]} sysctls are unchanged."
    exit "$status"
fi

[ "$1" = --inside ]
shift
for directory in /run /var/lib /var/log; do
    mount -t tmpfs -o mode=755 tmpfs "$directory"
done
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind /dev/null /dev/kmsg

# Only the new network's own sysctls can be written.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for name in "${!wanted[@]}"; do
    echo "${wanted[$name]}" >"/run/${name##*/}"
    mount --bind "/run/${name##*/}" "/proc/sys/$name"
done
mount --make-rshared /

hostname node
ip link set lo up
# Without an address of its own, the bridge takes another whenever a pod comes or goes.
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.88.0.1/24 dev cni0
ip link set cni0 up
ip route add 10.0.0.0/24 dev cni0

# This shell stays as process 1, to reap what containerd leaves.
"$@"
exit
