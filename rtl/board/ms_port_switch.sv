// Leads the second link to HP1 or to HPC0, and the others to their own ports. It changes only while all are quiet.
module ms_port_switch
  import ms_bridge_pkg::*;
(
  input  logic                   use_hpc_i,
  input  offer_t [HpPorts-1:0]   offers_i,
  output answer_t [HpPorts-1:0]  answers_o,
  output offer_t [AllPorts-1:0]  offers_o,
  input  answer_t [AllPorts-1:0] answers_i
);
  localparam int Hp1 = 1, Hpc0 = AllPorts - 1;

  // Both ports see the payloads, which mean nothing without VALID.
  function automatic offer_t gated(offer_t offer, logic chosen);
    gated = offer;
    {gated.ar_valid, gated.aw_valid, gated.w_valid} = chosen ? {offer.ar_valid, offer.aw_valid, offer.w_valid} : '0;
  endfunction

  always_comb begin
    offers_o      = {gated(offers_i[Hp1], use_hpc_i), offers_i};
    offers_o[Hp1] = gated(offers_i[Hp1], !use_hpc_i);
  end

  always_comb begin
    answers_o = answers_i[HpPorts-1:0];
    if (use_hpc_i) answers_o[Hp1] = answers_i[Hpc0];
  end
endmodule
