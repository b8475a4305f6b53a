# The core's clock and the ports' are treated as unrelated. Paths between them are bounded, not ignored.
# The bounds are for the fastest clock that build.sh offers, which is 300 MHz.

# Data in a crossing, and a failure's record, hold still for two cycles of the receiving clock before they are used.
set_max_delay -datapath_only -from [get_clocks clk_out1_*] -to [get_clocks clk_out2_*] 6.6
set_max_delay -datapath_only -from [get_clocks clk_out2_*] -to [get_clocks clk_out1_*] 6.6

# The bits of a Gray pointer must arrive within one period of the faster clock.
set_max_delay -datapath_only -from [get_clocks {clk_out1_* clk_out2_*}] \
    -to [get_cells -hierarchical -filter {NAME =~ */metastable_q_reg*}] 3.3
