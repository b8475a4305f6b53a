// The Verilated board top's pins. It follows harness.cpp, and pins.rs mirrors the structs.

constexpr int kPorts = 5, kAddressBits = 36;

struct PortInputs {
  uint8_t ar_ready, r_valid, r_response, r_last, aw_ready, w_ready, b_valid, b_response;
  uint8_t r_data[16];
};

struct PortOutputs {
  uint64_t ar_address, aw_address;
  uint16_t w_strobes;
  uint8_t ar_valid, ar_length, aw_valid, aw_length, w_valid, w_last;
  uint8_t w_data[16];
};

struct Inputs {
  uint32_t address, w_data;
  uint8_t core_edge, hp_edge, reset, aw_valid, w_valid, b_ready, ar_valid, r_ready;
  PortInputs ports[kPorts];
};

struct Outputs {
  uint32_t r_data;
  uint8_t failed, interrupt, aw_ready, w_ready, b_valid, ar_ready, r_valid;
  PortOutputs ports[kPorts];
};

static uint32_t pack(const Inputs* in, uint8_t PortInputs::*field, int bits) {
  uint32_t packed = 0;
  for (int port = 0; port < kPorts; port++) packed |= (in->ports[port].*field) << (bits * port);
  return packed;
}

static uint64_t address(const uint32_t* words, int port) {
  const int bit = kAddressBits * port;
  return ((uint64_t{words[bit / 32 + 1]} << 32 | words[bit / 32]) >> bit % 32) & ((uint64_t{1} << kAddressBits) - 1);
}

// A rising edge of either clock, or of both at once.
EXPORT void ms_tick(Simulation* simulation, const Inputs* in, Outputs* out) {
  Verilated::threadContextp(&simulation->context);
  Vtop& top = *simulation->top;

  top.rst_ni = top.hp_rst_ni = !in->reset;
  if (in->core_edge) {
    top.lite_aw_address_i = top.lite_ar_address_i = in->address;
    top.lite_aw_valid_i = in->aw_valid;
    top.lite_w_valid_i = in->w_valid;
    top.lite_w_data_i = in->w_data;
    top.lite_w_strobes_i = 0xf;
    top.lite_b_ready_i = in->b_ready;
    top.lite_ar_valid_i = in->ar_valid;
    top.lite_r_ready_i = in->r_ready;
  }
  if (in->hp_edge) {
    top.ar_ready_i = pack(in, &PortInputs::ar_ready, 1);
    top.r_valid_i = pack(in, &PortInputs::r_valid, 1);
    top.r_response_i = pack(in, &PortInputs::r_response, 2);
    top.r_last_i = pack(in, &PortInputs::r_last, 1);
    top.aw_ready_i = pack(in, &PortInputs::aw_ready, 1);
    top.w_ready_i = pack(in, &PortInputs::w_ready, 1);
    top.b_valid_i = pack(in, &PortInputs::b_valid, 1);
    top.b_response_i = pack(in, &PortInputs::b_response, 2);
    for (int port = 0; port < kPorts; port++) std::memcpy(&top.r_data_i[4 * port], in->ports[port].r_data, 16);
  }

  // A clock that has just risen falls with the other's rise, which saves a pass.
  if ((in->core_edge && top.clk_i) || (in->hp_edge && top.hp_clk_i)) {
    top.clk_i = top.hp_clk_i = false;
    simulation->settle(false);
  }
  top.clk_i = in->core_edge;
  top.hp_clk_i = in->hp_edge;
  simulation->settle(false);

  out->failed = simulation->context.gotError();
  out->interrupt = top.interrupt_o;
  out->aw_ready = top.lite_aw_ready_o;
  out->w_ready = top.lite_w_ready_o;
  out->b_valid = top.lite_b_valid_o;
  out->ar_ready = top.lite_ar_ready_o;
  out->r_valid = top.lite_r_valid_o;
  out->r_data = top.lite_r_data_o;
  for (int port = 0; in->hp_edge && port < kPorts; port++) {
    PortOutputs& pins = out->ports[port];
    pins.ar_valid = top.ar_valid_o >> port & 1;
    pins.ar_address = address(&top.ar_address_o[0], port);
    pins.ar_length = top.ar_length_o >> 8 * port;
    pins.aw_valid = top.aw_valid_o >> port & 1;
    pins.aw_address = address(&top.aw_address_o[0], port);
    pins.aw_length = top.aw_length_o >> 8 * port;
    pins.w_valid = top.w_valid_o >> port & 1;
    pins.w_last = top.w_last_o >> port & 1;
    pins.w_strobes = top.w_strobes_o[port / 2] >> 16 * (port % 2);
    std::memcpy(pins.w_data, &top.w_data_o[4 * port], 16);
  }
}
