# shellcheck shell=bash
# What the tests need beyond the build, for scripts that have read tests/scratch.sh. See also tests/with-servers.

packages=(
    clang-format flake8 shellcheck binutils ca-certificates libcmocka-dev libpam-wrapper openssl pamtester util-linux
    python3-cryptography python3-pexpect python3-pytest python3-pytest-xdist python3-yaml
)
if [ "${quick-}" != true ]; then
    packages+=(
        clang-tidy python3-paramiko python3-pyte curl git iproute2 openssh-client procps rsync strace zbar-tools
        mosh nano screen tmux vim
        adduser ansible-core bash-completion build-essential debhelper dpkg-dev fakeroot groff-base lintian lowdown man-db
    )
    command -v npm >/dev/null || packages+=(nodejs npm)
fi
need "${packages[@]}" || exit

# shellcheck disable=SC2154 # from tests/scratch.sh
if [ -d "$checkout/../shared/vectors" ]; then
    export PAM_K8S_OIDC_VECTORS=${PAM_K8S_OIDC_VECTORS:-$checkout/../shared/vectors}
fi
