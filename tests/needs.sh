# shellcheck shell=bash
# What the tests need beyond the build, for scripts that have read tools/scratch.sh. See also tests/with-servers.

packages=(binutils ca-certificates clang-format clang-tidy curl flake8 git libcmocka-dev libpam-wrapper openssh-client openssl
    pamtester procps python3-cryptography python3-pytest python3-yaml rsync shellcheck strace util-linux)
command -v npm >/dev/null || packages+=(nodejs npm)
need "${packages[@]}" || exit

# shellcheck disable=SC2154 # from tools/scratch.sh
export PAM_K8S_OIDC_VECTORS=${PAM_K8S_OIDC_VECTORS:-$checkout/../shared/vectors}
