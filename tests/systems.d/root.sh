# shellcheck shell=bash
# What the scripts beside this file share: throw-away Debian roots, and a way to run tests.
# shellcheck source=tests/scratch.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scratch.sh"

downloads=${XDG_CACHE_HOME:-$HOME/.cache}/pam-k8s-oidc-tests

# bare_root SUITE makes $downloads/SUITE once, from the machine's own mirror.
bare_root() {
    local mirror
    [ ! -d "$downloads/$1" ] || return 0
    need debootstrap
    # shellcheck disable=SC2016 # apt's own variable
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    rm -rf "$downloads/$1.unfinished"
    mkdir -p "$downloads"
    quietly debootstrap --variant=minbase --include=ca-certificates "$1" "$downloads/$1.unfinished" "$mirror"
    mv "$downloads/$1.unfinished" "$downloads/$1"
}

# new_root SUITE sets $root to a fresh system, with the source in /src. It trusts the CAs that the machine trusts.
new_root() {
    bare_root "$1"
    root=$scratch/$1
    cp -a "$downloads/$1" "$root"
    cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
    cp -rL /usr/local/share/ca-certificates "$root/usr/local/share/"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    ! command -v micromamba >/dev/null || cp "$(command -v micromamba)" "$root/usr/local/bin/"
    mkdir "$root/src"
    git -C "$checkout" ls-files -z | tar -C "$checkout" --null -T - -c | tar -C "$root/src" -x --no-same-owner
    quietly in_root update-ca-certificates
}

# in_root COMMAND... runs in /src of $root. Its mounts and processes end with it.
in_root() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$0" "$0"
        cd "$0"
        mount -t proc proc proc
        mount --rbind /dev dev
        mount --rbind /sys sys
        pivot_root . mnt
        umount --lazy /mnt
        cd /src
        "$@"
        exit' "$root" env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LC_ALL=C.UTF-8 \
        DEBIAN_FRONTEND=noninteractive SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
        NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt "$@"
}

# For a script that installs an SELinux policy in $root, which sees this machine's /sys.
refuse_selinux_machine() {
    [ -e /sys/fs/selinux/load ] || return 0
    echo "This machine uses SELinux, so installing another policy could replace its own. Use another machine." >&2
    exit 1
}

# root_needs PACKAGE... installs them in $root.
root_needs() {
    quietly in_root apt-get update
    quietly in_root apt-get install --yes --no-install-recommends "$@"
}

# end_to_end BUILD PYTEST_ARGUMENT... runs tests on this machine. A skip is a failure.
# With with_servers=true, they also get sshd and the other servers of tests/with-servers.
end_to_end() {
    local before=()
    [ "${with_servers-}" != true ] || before=("$checkout/tests/with-servers")
    # shellcheck source=tests/needs.sh
    . "$checkout/tests/needs.sh"
    CI=true PAM_K8S_OIDC_PREFIX=$scratch/$1 "${before[@]}" env -C "$checkout/tests/e2e" /usr/bin/python3 -m pytest -q "${@:2}"
}
