// A C interface to any Verilated top. The shim that follows it adds `ms_tick`.

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "Vtop.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

#if VM_TRACE
// A file that the caller has open. Verilator aborts the process when a write fails, so this keeps the error, and
// drops what follows.
struct WaveformFile : VerilatedVcdFile {
  int descriptor = -1;
  int error = 0;

  bool open(const std::string&) override { return true; }
  void close() override {}

  ssize_t write(const char* bytes, ssize_t length) override {
    if (error) return length;
    const ssize_t written = ::write(descriptor, bytes, length);
    if (written >= 0 || errno == EINTR) return written;
    error = errno;
    return length;
  }
};
#endif

struct Simulation {
  VerilatedContext context;
  Vtop* top;
#if VM_TRACE
  WaveformFile file;
  VerilatedVcdC waveform{&file};
#endif

  void settle([[maybe_unused]] bool dump) {
    top->eval();
#if VM_TRACE
    if (dump) waveform.dump(context.time());
#endif
    context.timeInc(1);
  }
};

EXPORT Simulation* ms_create([[maybe_unused]] int waveform) {
  auto* simulation = new Simulation;
  Verilated::threadContextp(&simulation->context);
  simulation->context.threads(1);
  simulation->context.randReset(2);
  simulation->context.randSeed(1);
  simulation->context.fatalOnError(false);
  simulation->context.traceEverOn(VM_TRACE);
  simulation->top = new Vtop(&simulation->context);
#if VM_TRACE
  simulation->top->trace(&simulation->waveform, 99);
  simulation->file.descriptor = waveform;
  simulation->waveform.open("waveform");
#endif
  return simulation;
}

// Writes out the waveform so far. Gives the errno of the first write that failed, or 0.
EXPORT int ms_flush([[maybe_unused]] Simulation* simulation) {
#if VM_TRACE
  Verilated::threadContextp(&simulation->context);
  simulation->waveform.flush();
  return simulation->file.error;
#else
  return 0;
#endif
}

EXPORT void ms_destroy(Simulation* simulation) {
  Verilated::threadContextp(&simulation->context);
#if VM_TRACE
  simulation->waveform.close();
#endif
  simulation->top->final();
  delete simulation->top;
  delete simulation;
}
