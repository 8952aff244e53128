# shellcheck shell=bash
# Builds the bastion image by the commands of doc/kubernetes.md, with buildah in place of docker.
# shellcheck source=tests/systems.d/root.sh
. "$(dirname "${BASH_SOURCE[0]}")/root.sh"

buildah=(buildah --root="$scratch/images" --runroot="$scratch/running" --storage-driver=vfs)
limits=(--ulimit nofile=1024:1024 --ulimit nproc=1024:1024)
export BUILDAH="${buildah[*]}" BUILDAH_ISOLATION=chroot

# There is no registry: the base is a local one, and `push` writes $scratch/bastion.tar.
docker() {
    case $1 in
    build) quietly "${buildah[@]}" build --pull-never "${limits[@]}" --build-arg BASE=localhost/base "${@:2}" ;;
    push) quietly "${buildah[@]}" push "$2" "docker-archive:$scratch/bastion.tar:$2" ;;
    *) return 2 ;;
    esac
}

# image_of DIRECTORY NAME [OPTION]... makes an image that holds the directory. The options are for `buildah config`.
image_of() {
    local container
    container=$("${buildah[@]}" from scratch)
    quietly "${buildah[@]}" add "$container" "$1" /
    [ $# = 2 ] || quietly "${buildah[@]}" config "${@:3}" "$container"
    quietly "${buildah[@]}" commit --rm "$container" "$2"
}

build_bastion() {
    need buildah
    new_root bookworm
    mv "$root/src" "$scratch/context"
    image_of "$root" localhost/base
    (
        cd "$scratch/context" || exit
        eval "$(grep '^docker ' doc/kubernetes.md)"
    )
}
