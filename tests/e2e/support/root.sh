#!/bin/sh
# Run by sandbox.py inside a sandbox, to move it onto overlays: root.sh EMPTY_DIRECTORY SHARED_DIRECTORY...
set -eu
mount -t tmpfs -o mode=755 tmpfs "$1"
cd "$1"
mkdir root

# /usr and /var may be file systems of their own, which an overlay of / would not show.
for directory in / /usr /var; do
    layer=$(mktemp -d "$1/layer-XXXXXX")
    mkdir "$layer/upper" "$layer/work"
    mount -t overlay -o "lowerdir=$directory,upperdir=$layer/upper,workdir=$layer/work" overlay "root$directory"
done
for directory in /etc /dev /proc /run /home /var/log; do
    mount --rbind "$directory" "root$directory"
done
mkdir root/old
shift
for directory; do
    mkdir -p "root$directory"
    mount --bind "$directory" "root$directory"
done

pivot_root root root/old
cd /
umount --lazy /old
rmdir /old
