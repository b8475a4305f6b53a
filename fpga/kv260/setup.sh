#!/bin/sh
# Run as root on the board, after each boot: installs and loads the firmware beside it, and reserves huge pages.
set -eu
unset CDPATH
firmware=$(cd "$(dirname "$0")" && pwd)
root=${MILLSTREAM_SYSROOT:-}
pool=$root/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
device=a0000000.millstream
node=$root/sys/bus/platform/devices/$device
installed=$root/lib/firmware/xilinx/millstream
# The driver keeps its pages in this file, and holds its lock while it uses the board.
taken=$root/dev/hugepages/millstream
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

mkdir -p "$root/dev/hugepages"
mountpoint -q "$root/dev/hugepages" || mount -t hugetlbfs -o pagesize=2M none "$root/dev/hugepages"
(umask 077 && : >>"$taken")
busy="a process is using the board; end it first"
flock -n "$taken" true || fail "$busy"
# A killed process leaves its pages taken, since the core may still be writing to them. A new bitstream would cut it off
# in the middle of its bursts.
stop="a killed process may have left the core running; run 'sudo millstream board stop', and then this again"
if [ -s "$taken" ] && [ -d "$node" ]; then
    command -v millstream >/dev/null || fail "$stop"
    millstream board stop
fi
exec 9>>"$taken"
flock -n 9 || fail "$busy"
[ ! -s "$taken" ] || [ ! -d "$node" ] || fail "$stop"
: >"$taken"

is_loaded() {
    [ -d "$node" ] || return 1
    for file in $files; do cmp -s "$firmware/$file" "$installed/$file" || return 1; done
}

# xmutil's exit code says nothing, and dfx-mgr 2026.1 has dropped the commands that older versions of xmutil use. So each
# step is tried both ways, and judged by the device. The tools get no share in the lock, since one may start a daemon.
load() {
    xmutil unloadapp 9>&- || true
    dfx-mgr-client -unload 0 9>&- >/dev/null 2>&1 || true
    [ ! -d "$node" ] || fail "the old firmware did not unload; reboot, and run this again"
    # Huge pages can fill the CMA area, from which Linux loads the bitstream.
    echo 0 >"$pool"
    mkdir -p "$installed"
    for file in $files; do
        cp "$firmware/$file" "$installed/$file.partial"
        mv "$installed/$file.partial" "$installed/$file"
    done
    xmutil loadapp millstream 9>&- || true
    [ -d "$node" ] || dfx-mgr-client -loadByName millstream 9>&- || true
    [ -d "$node" ] || fail "the firmware did not load; see dmesg"
}

is_loaded || load

# The generic driver takes the node by itself only if the kernel's command line tells it to.
modprobe uio_pdrv_genirq
if [ ! -d "$node/uio" ]; then
    echo uio_pdrv_genirq >"$node/driver_override"
    echo "$device" >"$root/sys/bus/platform/drivers_probe"
fi

echo "$pages" >"$pool"
reserved=$(cat "$pool")
[ "$reserved" -ge "$pages" ] ||
    fail "only $reserved of $pages huge pages are to be had; ask for fewer, or boot with cma=64M and run this first"
echo "The board is ready, with $reserved huge pages. Check it with: sudo millstream board check"
