# shellcheck shell=bash
# For scripts that must leave the checkout clean: sets $checkout and $scratch, a directory that goes at exit.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Not under $TMPDIR, which may be private or writable by a group: other users and the ownership rule must accept it.
scratch=$(mktemp -d /tmp/pam-k8s-oidc.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
umask 022
export PYTHONDONTWRITEBYTECODE=1 PATH=$PATH:/usr/sbin:/sbin

# quietly COMMAND... shows the command's output only if it fails.
quietly() {
    local log status=0
    log=$(mktemp "$scratch/log.XXXXXX")
    "$@" >"$log" 2>&1 || status=$?
    [ "$status" = 0 ] || cat "$log" >&2
    return "$status"
}

# missing PACKAGE... prints those that are not installed.
missing() {
    local package
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || echo "$package"
    done
}

apt_install() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    quietly "${as_root[@]}" apt-get update &&
        quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
}

# need PACKAGE... installs what is missing of these and of the build's own needs.
need() {
    local wanted=(gcc libc6-dev make autoconf automake libtool pkgconf libpam0g-dev libssl-dev libjansson-dev
        libcurl4-openssl-dev libyaml-dev libqrencode-dev "$@") absent
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. The equivalents of these are needed: ${wanted[*]}" >&2
        return
    fi
    mapfile -t absent < <(missing "${wanted[@]}")
    [ ${#absent[@]} != 0 ] || return 0
    echo "Installing ${absent[*]}"
    apt_install "${absent[@]}"
}

# build NAME [CONFIGURE_ARGUMENT]... builds a copy of the source in $scratch/NAME.build, and installs it in $scratch/NAME.
build() {
    local prefix=$scratch/$1
    shift
    if [ ! -d "$scratch/source" ]; then
        mkdir "$scratch/source"
        sed 's|^/|./|; s|/$||' "$checkout/.gitignore" >"$scratch/ignored"
        tar -C "$checkout" --exclude=.git --exclude-from="$scratch/ignored" -c . | tar -C "$scratch/source" -x --no-same-owner
        quietly autoreconf -fi "$scratch/source" || return
    fi
    mkdir "$prefix.build"
    quietly env -C "$prefix.build" ../source/configure --prefix="$prefix" --with-pamdir="$prefix/lib/security" "$@" &&
        quietly make -C "$prefix.build" -j"$(nproc)" install
}
