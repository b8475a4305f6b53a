# `make` builds the testbench with Verilator and runs it. README.md has the rest.
VERILATOR ?= verilator
VECTORS ?= vectors
STALLS ?= 30
SEED ?= 1
JOBS ?= 2
OPTIMIZE ?= -O1

TESTBENCH := testbench/ms_axi_memory.sv testbench/ms_testbench.sv

.PHONY: sim lint clean

# State starts at random, so that a missing reset cannot hide.
sim: obj_dir/Vms_testbench
	$< "+vectors=$(VECTORS)" +stalls=$(STALLS) +verilator+seed+$(SEED) +verilator+rand+reset+2

obj_dir/Vms_testbench: files.f $(shell cat files.f) $(TESTBENCH)
	$(VERILATOR) --binary --assert --expand-limit 128 -Wno-fatal -j $(JOBS) -MAKEFLAGS "OPT_FAST=$(OPTIMIZE) OPT_GLOBAL=$(OPTIMIZE)" \
	  --top-module ms_testbench -f files.f $(TESTBENCH)
	touch $@

lint:
	$(VERILATOR) --lint-only -Wall --top-module ms_axi_top -f files.f

clean:
	rm -rf obj_dir
