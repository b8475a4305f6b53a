#!/bin/sh
# Builds the firmware into OUT/millstream. It needs Vivado's settings64.sh to have been sourced, and dtc.
set -eu
unset CDPATH
kit=$(cd "$(dirname "$0")" && pwd)
# A clock that fails timing steps down its list.
core_steps="200 175 150 125 100 83 71 62 50"
port_steps="300 250 200 150"
usage="usage: build.sh OUT [CORE_MHZ] [--machine PRESET|FILE.toml] [--port-mhz PORT_MHZ]
The clocks to start from are by default the machine's. CORE_MHZ is one of $core_steps, and PORT_MHZ of $port_steps."

fail() {
    echo "error: $1" >&2
    exit 2
}

is_among() {
    for step in $2; do [ "$1" != "$step" ] || return 0; done
    return 1
}

# The highest of some steps that is at most $1, or else nothing.
step_within() {
    for step in $2; do [ "$step" -gt "$1" ] || { echo "$step" && return; }; done
}

out='' machine='' core_mhz='' port_mhz=''
while [ $# -gt 0 ]; do
    case $1 in
    --machine)
        [ -n "${2:-}" ] || fail "$usage"
        machine=$2
        shift
        ;;
    --port-mhz)
        is_among "${2:-}" "$port_steps" || fail "$usage"
        port_mhz=$2
        shift
        ;;
    -* | '') fail "$usage" ;;
    *)
        if [ -z "$out" ]; then
            out=$1
        elif [ -z "$core_mhz" ] && is_among "$1" "$core_steps"; then
            core_mhz=$1
        else
            fail "$usage"
        fi
        ;;
    esac
    shift
done
[ -n "$out" ] || fail "$usage"
for tool in vivado bootgen; do
    command -v "$tool" >/dev/null || fail "$tool is not on the PATH; source Vivado's settings64.sh"
done
command -v dtc >/dev/null || fail "dtc is not on the PATH; install device-tree-compiler"

mkdir -p "$out"
out=$(cd "$out" && pwd)
# The build deletes and overwrites what it finds here, and a clone of the project is also called millstream.
[ -e "$out/.millstream-build" ] || [ -z "$(ls -A "$out")" ] ||
    fail "$out holds files that no build made; name a new or an empty folder"
: >"$out/.millstream-build"

# The checkout's own sources are those of kv260.
rtl=$kit/../../rtl machine_core_mhz=100 machine_port_mhz=250
if [ -n "$machine" ]; then
    command -v millstream >/dev/null ||
        fail "--machine needs millstream on the PATH; install it with: cargo install --locked --path crates/millstream"
    rtl=$out/rtl
    millstream board sources --machine "$machine" --out "$rtl"
    read -r machine_core_mhz machine_port_mhz <"$rtl/clocks.txt"
fi
core_mhz=${core_mhz:-$(step_within "$machine_core_mhz" "$core_steps")}
port_mhz=${port_mhz:-$(step_within "$machine_port_mhz" "$port_steps")}
[ -n "$core_mhz" ] || fail "the machine's clock is below every one of $core_steps; give CORE_MHZ"
[ -n "$port_mhz" ] || fail "the machine's links are slower than every one of $port_steps; give --port-mhz"

cd "$out"
# The firmware takes its name only when it is whole, so a failed build leaves an earlier one alone.
rm -rf partial
mkdir partial
dtc -@ -I dts -O dtb -o partial/millstream.dtbo "$kit/millstream.dts"
while :; do
    echo "Building for a core at $core_mhz MHz and ports at $port_mhz MHz"
    rm -f millstream.bit clocks.txt reached.txt
    vivado -mode batch -nojournal -source "$kit/build.tcl" -tclargs "$rtl" "$core_mhz" "$port_mhz"
    [ ! -e millstream.bit ] || break
    read -r core_reached port_reached <reached.txt
    core_next=$(step_within "$core_reached" "$core_steps")
    port_next=$(step_within "$port_reached" "$port_steps")
    [ -n "$core_next" ] || fail "the core reaches only $core_reached MHz; see $out/timing.txt"
    [ -n "$port_next" ] || fail "the ports reach only $port_reached MHz; see $out/timing.txt"
    echo "Timing failed; stepping down" >&2
    core_mhz=$core_next port_mhz=$port_next
done
echo 'all: { [destination_device = pl] millstream.bit }' >millstream.bif
bootgen -arch zynqmp -image millstream.bif -o partial/millstream.bit.bin -w
cp "$kit/shell.json" "$kit/setup.sh" clocks.txt partial
rm -rf millstream
mv partial millstream
cat clocks.txt
echo "Copy $out/millstream to the board, and run 'sudo ./setup.sh' in it."
