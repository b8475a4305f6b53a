# The fan's pin on a KV260's carrier card.
set_property -dict {PACKAGE_PIN A12 IOSTANDARD LVCMOS33} [get_ports {fan_en_b[0]}]

# The FPGA shuts itself down if it overheats.
set_property BITSTREAM.CONFIG.OVERTEMPSHUTDOWN ENABLE [current_design]
# Linux loads a bitstream from one piece of the CMA area, which may be small.
set_property BITSTREAM.GENERAL.COMPRESS TRUE [current_design]
