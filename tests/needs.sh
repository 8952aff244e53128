# shellcheck shell=bash
# What the tests need beyond the build, for scripts that have read tools/scratch.sh. See also tests/with-servers.

packages=(
    clang-format clang-tidy flake8 shellcheck
    libcmocka-dev python3-cryptography python3-paramiko python3-pexpect python3-pyte python3-pytest python3-yaml
    binutils ca-certificates curl git libpam-wrapper openssh-client openssl pamtester procps rsync strace util-linux zbar-tools
    adduser ansible-core bash-completion build-essential debhelper dpkg-dev fakeroot groff-base lintian lowdown man-db
)
command -v npm >/dev/null || packages+=(nodejs npm)
need "${packages[@]}" || exit

# shellcheck disable=SC2154 # from tools/scratch.sh
export PAM_K8S_OIDC_VECTORS=${PAM_K8S_OIDC_VECTORS:-$checkout/../shared/vectors}
