#!/bin/sh
# Builds the firmware into OUT/millstream. It needs Vivado's settings64.sh to have been sourced, and dtc.
set -eu
unset CDPATH
kit=$(cd "$(dirname "$0")" && pwd)
usage="usage: build.sh OUT [100|83|71|62|50], where the number is the core's clock in MHz"

fail() {
    echo "error: $1" >&2
    exit 2
}

case $# in 1 | 2) ;; *) fail "$usage" ;; esac
case $1 in -*) fail "$usage" ;; esac
core_mhz=${2:-100}
# Vivado and Linux each choose a divider of a 1,000 or a 1,500 MHz PLL. For these rates they come to the same clock.
case $core_mhz in 100 | 83 | 71 | 62 | 50) ;; *) fail "$usage" ;; esac
for tool in vivado bootgen; do
    command -v "$tool" >/dev/null || fail "$tool is not on the PATH; source Vivado's settings64.sh"
done
command -v dtc >/dev/null || fail "dtc is not on the PATH; install device-tree-compiler"

mkdir -p "$1"
cd "$1"
# The build deletes and overwrites what it finds here, and a clone of the project is also called millstream.
[ -e .millstream-build ] || [ -z "$(ls -A)" ] || fail "$1 holds files that no build made; name a new or an empty folder"
: >.millstream-build
# The firmware takes its name only when it is whole, so a failed build leaves an earlier one alone.
rm -rf partial millstream.bit
mkdir partial
sed "s/<100000000>/<${core_mhz}000000>/" "$kit/millstream.dts" | dtc -@ -I dts -O dtb -o partial/millstream.dtbo -
vivado -mode batch -nojournal -source "$kit/build.tcl" -tclargs "$core_mhz"
echo 'all: { [destination_device = pl] millstream.bit }' >millstream.bif
bootgen -arch zynqmp -image millstream.bif -o partial/millstream.bit.bin -w
cp "$kit/shell.json" "$kit/setup.sh" partial
rm -rf millstream
mv partial millstream
echo "Copy $PWD/millstream to the board, and run 'sudo ./setup.sh' in it."
