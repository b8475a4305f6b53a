#!/bin/sh
# Run as root on the board, after each boot: installs and loads the firmware beside it, and reserves huge pages.
set -eu
unset CDPATH
firmware=$(cd "$(dirname "$0")" && pwd)
root=${MILLSTREAM_SYSROOT:-}
pool=$root/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
device=a0000000.millstream
files="millstream.bit.bin millstream.dtbo shell.json"
usage="usage: setup.sh [PAGES], with at most 1536 pages of 2 MiB; 1024 by default"

fail() {
    echo "error: $1" >&2
    exit 2
}

pages=${1:-1024}
case $#,$pages in [01],[1-9] | [01],[1-9][0-9] | [01],[1-9][0-9][0-9] | [01],1[0-5][0-9][0-9]) ;; *) fail "$usage" ;; esac
[ "$pages" -le 1536 ] || fail "$usage"
for file in $files; do
    [ -f "$firmware/$file" ] || fail "$firmware/$file is missing; run the copy of this script that build.sh made"
done
command -v xmutil >/dev/null || fail "xmutil is not on the PATH; this needs AMD's Ubuntu or PetaLinux for the Kria"
[ -e "$pool" ] || fail "$pool is missing; this needs a kernel with huge pages of 2 MiB"
[ -w "$pool" ] || fail "this needs root; use sudo"
# A new bitstream would cut a running program off in the middle of its bursts.
for uio in "$root/sys/bus/platform/devices/$device"/uio/uio*; do
    [ ! -e "$uio" ] || flock -n "$root/dev/${uio##*/}" true || fail "a process is using the board; end it first"
done

installed=$root/lib/firmware/xilinx/millstream
mkdir -p "$installed"
for file in $files; do
    cp "$firmware/$file" "$installed/$file.partial"
    mv "$installed/$file.partial" "$installed/$file"
done
# This fails if nothing is loaded.
xmutil unloadapp || true
xmutil loadapp millstream
[ -d "$root/sys/bus/platform/devices/$device" ] || fail "the firmware did not load; see dmesg"

# The generic driver takes the node by itself only if the kernel's command line tells it to.
modprobe uio_pdrv_genirq
if [ ! -d "$root/sys/bus/platform/devices/$device/uio" ]; then
    echo uio_pdrv_genirq >"$root/sys/bus/platform/devices/$device/driver_override"
    echo "$device" >"$root/sys/bus/platform/drivers_probe"
fi

mkdir -p "$root/dev/hugepages"
mountpoint -q "$root/dev/hugepages" || mount -t hugetlbfs -o pagesize=2M none "$root/dev/hugepages"
echo "$pages" >"$pool"
reserved=$(cat "$pool")
[ "$reserved" -ge "$pages" ] ||
    fail "only $reserved of $pages huge pages are to be had; ask for fewer, or boot with hugepages=$pages and a small cma="
echo "The board is ready, with $reserved huge pages. Check it with: sudo millstream verify MODEL --device board"
