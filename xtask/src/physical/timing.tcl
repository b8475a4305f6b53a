# Times a linked design. `period`, `uncertainty` and `port_delay` are set before, in ps.
set clocks [get_ports *clk_i__0]
create_clock -name clock -period $period $clocks
set_clock_transition 20 [get_clocks clock]
set_clock_uncertainty $uncertainty [get_clocks clock]
set inputs {}
foreach port [all_inputs] {
  if {![string match *clk_i__0 [get_full_name $port]]} { lappend inputs $port }
}
set_input_delay -clock clock $port_delay $inputs
set_input_transition 20 $inputs
set_output_delay -clock clock $port_delay [all_outputs]
set_load 1.0 [all_outputs]

# The ends come worst first, and only the first of each register is traced back.
set endpoints 0
set failing 0
set worst_pins {}
foreach end [find_timing_paths -path_delay max -group_count 100000000 -endpoint_count 1 -sort_by_slack] {
  set slack [expr {[$end slack] * 1e12}]
  incr endpoints
  if {$slack < 0} { incr failing }
  set name [get_full_name [[$end vertex] pin]]
  if {![regexp {_(\d+)/[^/]+$} $name -> group]} { regsub {__\d+$} $name {} group }
  if {[info exists seen($group)]} continue
  set seen($group) 1
  if {[llength $worst_pins] < $listed} { lappend worst_pins [[$end vertex] pin] }
  # The pins run from the end back to the clock's port.
  foreach pin [lreverse [[$end path] pins]] {
    set start [get_full_name $pin]
    if {![string match *clk_i__0 $start]} break
  }
  puts "path $slack $start $name"
}
foreach pin $worst_pins { report_checks -to $pin -fields {fanout slew} }
puts "endpoints $endpoints $failing"
