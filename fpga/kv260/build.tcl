# Vivado's part of build.sh. It takes the folder of the RTL, and the core's and the ports' clocks in MHz.
#
# It leaves its reports in the working folder. If timing is met, millstream.bit and clocks.txt join them. If not,
# reached.txt has the two clocks to try next.

set kit [file dirname [file normalize [info script]]]
lassign $argv rtl core_mhz port_mhz
set rtl [file normalize $rtl]
# Each port, with its number among the processing system's slaves.
set ports {HP0 2 HP1 3 HP2 4 HP3 5 HPC0 0}
# Vivado and Linux divide pl_clk0 from different PLLs, and round differently. This rate is exact for both, and a clock
# manager makes all others from it. So the board runs the very clocks that were timed.
set reference_mhz 100
set board_reference_mhz 99.999

proc exact_mhz {mhz} {
    dict get [dict merge [list $mhz $mhz] {83 83.333 71 71.429 62 62.5}] $mhz
}

proc write_line {path text} {
    set channel [open $path w]
    puts $channel $text
    close $channel
}

create_project -force millstream project -part xck26-sfvc784-2LV-c
set board [lindex [get_board_parts -quiet -latest_file_version xilinx.com:kv260_som:*] 0]
if {$board eq ""} {
    error "this Vivado has no board files for the KV260; add the Kria devices with its installer"
}
set_property board_part $board [current_project]

set list [open $rtl/files.f]
foreach path [split [string trim [read $list]] \n] {
    add_files -norecurse [list $rtl/$path]
}
close $list
add_files -norecurse [list $kit/millstream_kv260.v]
add_files -norecurse -fileset constrs_1 [list $kit/board.xdc $kit/crossings.xdc]
# These name clocks that the clock manager's own constraints make.
set_property -dict {USED_IN_SYNTHESIS false PROCESSING_ORDER LATE} [get_files crossings.xdc]
update_compile_order -fileset sources_1

create_bd_design system
create_bd_cell -type ip -vlnv xilinx.com:ip:zynq_ultra_ps_e ps
apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset 1} [get_bd_cells ps]
set_property -dict [list \
    CONFIG.PSU__USE__M_AXI_GP0 1 \
    CONFIG.PSU__USE__M_AXI_GP1 0 \
    CONFIG.PSU__USE__M_AXI_GP2 0 \
    CONFIG.PSU__MAXIGP0__DATA_WIDTH 128 \
    CONFIG.PSU__USE__IRQ0 1 \
    CONFIG.PSU__FPGA_PL0_ENABLE 1 \
    CONFIG.PSU__FPGA_PL1_ENABLE 0 \
    CONFIG.PSU__CRL_APB__PL0_REF_CTRL__SRCSEL IOPLL \
    CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ $reference_mhz \
    CONFIG.PSU__TTC0__PERIPHERAL__ENABLE 1 \
    CONFIG.PSU__TTC0__WAVEOUT__ENABLE 1 \
    CONFIG.PSU__TTC0__WAVEOUT__IO EMIO \
] [get_bd_cells ps]
foreach {port slave} $ports {
    set_property -dict [list CONFIG.PSU__USE__S_AXI_GP$slave 1 CONFIG.PSU__SAXIGP${slave}__DATA_WIDTH 128] \
        [get_bd_cells ps]
}
set timed_reference_mhz [get_property CONFIG.PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ [get_bd_cells ps]]
if {$timed_reference_mhz < $board_reference_mhz * 0.9999} {
    error "Vivado would time pl_clk0 at $timed_reference_mhz MHz, but the board runs it at $board_reference_mhz;\
        check that the KV260's board preset was applied"
}

create_bd_cell -type ip -vlnv xilinx.com:ip:clk_wiz clocks
set_property -dict [list \
    CONFIG.PRIMITIVE MMCM \
    CONFIG.PRIM_SOURCE No_buffer \
    CONFIG.CLKOUT1_REQUESTED_OUT_FREQ [exact_mhz $core_mhz] \
    CONFIG.CLKOUT2_USED true \
    CONFIG.CLKOUT2_REQUESTED_OUT_FREQ [exact_mhz $port_mhz] \
    CONFIG.RESET_TYPE ACTIVE_LOW \
    CONFIG.RESET_PORT resetn \
] [get_bd_cells clocks]

create_bd_cell -type module -reference millstream_kv260 npu
create_bd_cell -type ip -vlnv xilinx.com:ip:smartconnect lite
set_property CONFIG.NUM_SI 1 [get_bd_cells lite]

proc join_pins {source args} {
    foreach sink $args {
        connect_bd_net [get_bd_pins $source] [get_bd_pins $sink]
    }
}

proc join_interfaces {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

join_pins ps/pl_clk0 clocks/clk_in1
join_pins ps/pl_resetn0 clocks/resetn
foreach {domain clock} {core clk_out1 hp clk_out2} {
    create_bd_cell -type ip -vlnv xilinx.com:ip:proc_sys_reset ${domain}_reset
    join_pins clocks/$clock npu/${domain}_clk ${domain}_reset/slowest_sync_clk
    join_pins clocks/locked ${domain}_reset/dcm_locked
    join_pins ps/pl_resetn0 ${domain}_reset/ext_reset_in
    join_pins ${domain}_reset/peripheral_aresetn npu/${domain}_resetn
}
join_pins clocks/clk_out1 ps/maxihpm0_fpd_aclk lite/aclk
join_pins core_reset/peripheral_aresetn lite/aresetn
join_pins npu/irq ps/pl_ps_irq0
join_interfaces ps/M_AXI_HPM0_FPD lite/S00_AXI
join_interfaces lite/M00_AXI npu/s_axi
assign_bd_address -offset 0xA0000000 -range 0x4000 -target_address_space [get_bd_addr_spaces ps/Data] \
    [get_bd_addr_segs npu/s_axi/reg0]

# No interconnect stands between the bridge and the ports: it would cost LUTs and latency, and do nothing.
foreach {port slave} $ports {
    set name [string tolower $port]
    join_pins clocks/clk_out2 ps/saxi${name}_fpd_aclk
    join_interfaces npu/m_axi_$name ps/S_AXI_${port}_FPD
    foreach {half offset} {LOW 0x0 HIGH 0x800000000} {
        assign_bd_address -offset $offset -range 0x80000000 \
            -target_address_space [get_bd_addr_spaces npu/m_axi_$name] \
            [get_bd_addr_segs ps/SAXIGP$slave/${port}_DDR_$half]
    }
}

# Linux sets the fan's speed through the third wave of this timer, which reaches its pin only through the FPGA.
create_bd_cell -type ip -vlnv xilinx.com:ip:xlslice fan
set_property -dict {CONFIG.DIN_WIDTH 3 CONFIG.DIN_FROM 2 CONFIG.DIN_TO 2 CONFIG.DOUT_WIDTH 1} [get_bd_cells fan]
create_bd_port -dir O -from 0 -to 0 fan_en_b
join_pins ps/emio_ttc0_wave_o fan/Din
connect_bd_net [get_bd_pins fan/Dout] [get_bd_ports fan_en_b]
validate_bd_design
save_bd_design

# One run synthesizes everything, so that the trace ports, which are left open, cost nothing.
set_property synth_checkpoint_mode None [get_files system.bd]
generate_target all [get_files system.bd]
add_files -norecurse [list [make_wrapper -top -files [get_files system.bd]]]
set_property top system_wrapper [current_fileset]
update_compile_order -fileset sources_1

# With the default directive, designs that fill this chip as far as ours are too dense to place.
set_property STEPS.SYNTH_DESIGN.ARGS.DIRECTIVE AreaOptimized_high [get_runs synth_1]
set_property strategy Performance_ExplorePostRoutePhysOpt [get_runs impl_1]
launch_runs impl_1 -to_step write_bitstream -jobs 4
wait_on_run impl_1
if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
    error "synthesis or implementation failed; see runme.log under project/millstream.runs"
}

open_run impl_1
report_utilization -hierarchical -file utilization.txt
report_timing_summary -file timing.txt
report_cdc -details -file crossings.txt
set hold_slack [get_property SLACK [get_timing_paths -hold -max_paths 1]]
if {$hold_slack < 0} {
    error "hold timing fails by $hold_slack ns, which no slower clock mends; see timing.txt"
}

set timed {}
set next {}
foreach asked [list $core_mhz $port_mhz] name {clk_out1_* clk_out2_*} {
    set clock [get_clocks $name]
    if {[llength $clock] != 1} {
        error "no single clock is called $name, so nothing says that its paths were timed; see timing.txt"
    }
    set period [get_property PERIOD $clock]
    set slack [get_property SLACK [get_timing_paths -setup -max_paths 1 -to $clock]]
    lappend timed [format %.2f [expr {1000.0 / $period}]]
    lappend next [expr {$slack >= 0 ? $asked : min($asked - 1, int(1000.0 / ($period - $slack)))}]
}
if {$next ne [list $core_mhz $port_mhz]} {
    write_line reached.txt $next
    exit 0
}
set setup_slack [get_property SLACK [get_timing_paths -setup -max_paths 1]]
if {$setup_slack < 0} {
    error "setup timing fails by $setup_slack ns outside the core's clock and the ports'; see timing.txt"
}
write_line clocks.txt "The core runs at [lindex $timed 0] MHz, and the ports at [lindex $timed 1] MHz."
file copy -force [get_property DIRECTORY [get_runs impl_1]]/system_wrapper.bit millstream.bit
