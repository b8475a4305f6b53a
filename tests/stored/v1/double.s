bound reg=r1 most=8
load dst=[0:128] src=dram[0x1000000:128] rows=r1 cols=32
binary.mul dst=[0:128] a=[0:128] b=2.0 rows=r1 cols=32 wait=load:0
store dst=dram[0x1000000:128] src=[0:128] rows=r1 cols=32 wait=vector:0
