# For ms_axi_top at the machine's @MHZ@ MHz. Times are in nanoseconds.
set period @PERIOD@
create_clock -name clk -period $period [get_ports clk_i]

# The design around it is assumed to take 40% of a cycle at each port. The reset is synchronous, and is timed too.
set outside [expr {0.4 * $period}]
set_input_delay -clock clk $outside [get_ports {
  rst_ni
  s_axi_awvalid s_axi_awaddr* s_axi_wvalid s_axi_wdata* s_axi_wstrb* s_axi_bready s_axi_arvalid s_axi_araddr* s_axi_rready
  m_axi_arready m_axi_rvalid m_axi_rdata* m_axi_rresp* m_axi_rlast m_axi_awready m_axi_wready m_axi_bvalid m_axi_bresp*
}]
set_output_delay -clock clk $outside [all_outputs]
