"""Puts the board top among cocotbext-axi's models, and lets the driver on stdin use it.

The driver is crates/drivers/tests/core/board/cocotb.rs. It sends `read OFFSET`, `write OFFSET VALUE` or
`wait NANOSECONDS`, and gets a number back. Run it with `cargo xtask cocotb`.
"""

import itertools
import logging
import mmap
import os
import random
import socket
import warnings
from collections.abc import Iterator
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer
from cocotb.utils import get_sim_time
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam, AxiResp

PORTS = ("hp0", "hp1", "hp2", "hp3", "hpc0")
CORE_PERIOD_PS = 10_000
HP_PERIOD_PS = 4_298


def map_file(path: str) -> mmap.mmap:
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def pauses(rng: random.Random) -> Iterator[bool]:
    """Mostly open, with short pauses and a few long ones."""
    while True:
        yield from itertools.repeat(False, rng.randrange(1, 30))
        yield from itertools.repeat(True, rng.randrange(100 if rng.random() < 0.03 else 4))


def disturb(model: Any, rng: random.Random) -> None:
    write, read = model.write_if, model.read_if
    for channel in (write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel):
        channel.set_pause_generator(pauses(rng))


async def carry_out(top: Any, registers: AxiLiteMaster, command: str) -> int:
    match command.split():
        case ["read", offset]:
            answer = await registers.read(int(offset), 4)
            assert answer.resp == AxiResp.OKAY
            return int.from_bytes(answer.data, "little")
        case ["write", offset, value]:
            answer = await registers.write(int(offset), int(value).to_bytes(4, "little"))
            assert answer.resp == AxiResp.OKAY
            return 0
        case ["wait", nanoseconds]:
            started = get_sim_time("ns")
            await RisingEdge(top.core_clk)
            if not top.irq.value:
                await First(RisingEdge(top.irq), Timer(int(nanoseconds), "ns"))
            return round(get_sim_time("ns") - started)
    raise ValueError(f"the driver sent {command!r}")


@cocotb.test()
async def serve_the_driver(top: Any) -> None:
    logging.getLogger(f"cocotb.{top._name}").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")
    rng = random.Random(int(os.environ["MILLSTREAM_SEED"]))
    ddr = map_file(os.environ["MILLSTREAM_DDR"])

    top.core_resetn.value = 0
    top.hp_resetn.value = 0
    Clock(top.core_clk, CORE_PERIOD_PS, "ps").start()
    Clock(top.hp_clk, HP_PERIOD_PS, "ps").start()
    await ClockCycles(top.core_clk, 16)
    registers = AxiLiteMaster(AxiLiteBus.from_prefix(top, "s_axi"), top.core_clk)
    disturb(registers, rng)
    for port in PORTS:
        disturb(AxiRam(AxiBus.from_prefix(top, f"m_axi_{port}"), top.hp_clk, size=len(ddr), mem=ddr), rng)
    await ClockCycles(top.core_clk, 16)
    top.core_resetn.value = 1
    top.hp_resetn.value = 1
    await ClockCycles(top.core_clk, 2)

    with socket.socket(fileno=os.dup(0)) as driver:
        for command in driver.makefile():
            driver.sendall(b"%d\n" % await carry_out(top, registers, command))
