# 0: arguments
bound reg=r1 most=511
bound reg=r4 most=5
bound reg=r5 most=4
reg.add dst=r9 a=r1+1 b=0
bound reg=r9 most=512
# 5: embedding
load dst=[0] src=dram[192512:256] rows=1 cols=64
# 6: norm of layer 0
reduce.sum dst=[262016] a=[0] b=[0] rows=1 cols=64 wait=load:0
muladd dst=[262016] a=[262016] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[262016] src=[262016] rows=1 cols=1 wait=vector:0
binary.mul dst=[256] a=[0] b=col[262016] rows=1 cols=64 wait=vector:0
load dst=[261888] src=dram[0:256] rows=1 cols=64 wait=vector:0
binary.mul dst=[256] a=[256] b=[261888] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[512] a=[256] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[640] src=[256] step=col[512] rows=1 cols=64 wait=vector:0
# 14: attention.qkv of layer 0
matmul.w8.plain dst=[256] src=[640] step=[512] weights=dram[256:1152] rows=1 inputs=64 outputs=32 wait=vector:0
# 15: attention.rope of layer 0
reg.mul dst=r10 a=r1 b=256
load dst=[261888] src=dram[r10+2560:256] rows=1 cols=64 wait=vector:2
copy dst=[261760] src=[320] rows=1 cols=16 wait=matrix:0
copy dst=[261824] src=[256] rows=1 cols=16
binary.mul dst=[261760] a=[261760] b=[262016] rows=1 cols=32 wait=load:0,vector:0
muladd dst=[256] a=[256] b=[261888] c=[261760] rows=1 cols=32 wait=vector:0
# 21: attention.cache of layer 0
reduce.step dst=[261888] a=[256] b=1.0 rows=1 cols=32 wait=vector:0
quantize dst=[262016] src=[256] step=col[261888] rows=1 cols=32 wait=vector:0
pack.w16 dst=dram[206848:1088] src=[262016] scale=[261888] first=r1 capacity=512 rows=1 cols=32 wait=load:0,vector:0
# 24: attention.qkv of layer 0
matmul.w8.plain dst=[256] src=[640] step=[512] weights=dram[133632:1152] rows=1 inputs=64 outputs=32 wait=vector:0
# 25: attention.cache of layer 0
reduce.step dst=[261888] a=[256] b=1.0 rows=1 cols=32 wait=matrix:0,store:0
quantize dst=[262016] src=[256] step=col[261888] rows=1 cols=32 wait=vector:0
pack.w16 dst=dram[241664:1088] src=[262016] scale=[261888] first=r1 capacity=512 rows=1 cols=32 wait=vector:0
# 28: attention.qkv of layer 0
matmul.w8.plain dst=[256] src=[640] step=[512] weights=dram[135936:1152] rows=1 inputs=64 outputs=64 wait=vector:0
# 29: attention.rope of layer 0
reg.mul dst=r10 a=r1 b=256
load dst=[261888] src=dram[r10+2560:256] rows=1 cols=64 wait=vector:0,store:0
copy dst=[261632:128] src=[320:128] rows=2 cols=16 wait=matrix:0
copy dst=[261696:128] src=[256:128] rows=2 cols=16
binary.mul dst=[261632:128] a=[261632:128] b=[262016] rows=2 cols=32 wait=load:0,vector:0
muladd dst=[256:128] a=[256:128] b=[261888] c=[261632:128] rows=2 cols=32 wait=vector:0
# 35: attention.core of layer 0
reg.shr dst=r10 a=r9+255 b=8
binary.mul dst=[261632] a=[256] b=0.17677669 rows=1 cols=64 wait=vector:0
reduce.step dst=[261888:4] a=[261632:128] b=1.0 rows=2 cols=32 wait=vector:0
quantize dst=[262016:64] src=[261632:128] step=col[261888:4] rows=2 cols=32 wait=vector:0
copy dst=[261760] src=-3.4028235e38 rows=1 cols=2
copy dst=[261632] src=0.0 rows=1 cols=2
copy dst=[261376:128] src=0.0 rows=2 cols=32
loop index=r11 count=r10 {
  reg.mul dst=r12 a=r11 b=256
  reg.sub dst=r13 a=r9 b=r12
  reg.min dst=r14 a=r13 b=256
  reg.mul dst=r15 a=r11 b=17408
  reg.mul dst=r16 a=r11 b=17408
  reg.shr dst=r17 a=r14+15 b=4
  load dst=[260352:64] src=dram[r16+241664:1088] rows=r17 cols=16 wait=vector:3
  matmul.w16.plain dst=[258304:1024] src=[262016:64] step=[261888:4] weights=dram[r15+206848:1088] rows=2 inputs=32 outputs=r14 fetch=store:1 wait=load:1,vector:3
  copy dst=[258176] src=[261760] rows=1 cols=2 wait=vector:2
  reduce.max dst=[258048:4] a=[258304:1024] b=1.0 rows=2 cols=r14 wait=matrix:0
  binary.max dst=[261760] a=[261760] b=[258048] rows=1 cols=2 wait=vector:0
  binary.sub dst=[258176] a=[258176] b=[261760] rows=1 cols=2 wait=vector:0
  binary.sub dst=[258304:1024] a=[258304:1024] b=col[261760:4] rows=2 cols=r14
  special.exp dst=[258176] src=[258176] rows=1 cols=2 wait=vector:1
  special.exp dst=[258304:1024] src=[258304:1024] rows=2 cols=r14 wait=vector:1
  reduce.sum dst=[258048:4] a=[258304:1024] b=1.0 rows=2 cols=r14 wait=vector:0
  muladd dst=[261632] a=[261632] b=[258176] c=[258048] rows=1 cols=2 wait=vector:0
  binary.mul dst=[258304:1024] a=[258304:1024] b=[260352] rows=2 cols=r14 wait=load:0
  reduce.step dst=[256896:4] a=[258304:1024] b=1.0 rows=2 cols=r14 wait=vector:0
  quantize dst=[257024:512] src=[258304:1024] step=col[256896:4] rows=2 cols=r14 wait=vector:0
  matmul.w16.transposed dst=[256640:128] src=[257024:512] step=[256896:4] weights=dram[r16+241664:1088] rows=2 inputs=r14 outputs=32 fetch=store:0 wait=vector:0
  muladd dst=[261376:128] a=[261376:128] b=col[258176:4] c=[256640:128] rows=2 cols=32 wait=matrix:0
}
special.recip dst=[261632] src=[261632] rows=1 cols=2
binary.mul dst=[261376:128] a=[261376:128] b=col[261632:4] rows=2 cols=32 wait=vector:0
copy dst=[512] src=[261376] rows=1 cols=64 wait=vector:0
reduce.step dst=[256] a=[512] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[384] src=[512] step=col[256] rows=1 cols=64 wait=vector:0
# 70: attention.out of layer 0
matmul.w8.plain dst=[512] src=[384] step=[256] weights=dram[140544:1152] rows=1 inputs=64 outputs=64 wait=vector:0
# 71: residual of layer 0
binary.add dst=[0] a=[0] b=[512] rows=1 cols=64 wait=matrix:0
# 72: norm of layer 0
reduce.sum dst=[262016] a=[0] b=[0] rows=1 cols=64 wait=vector:0
muladd dst=[262016] a=[262016] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[262016] src=[262016] rows=1 cols=1 wait=vector:0
binary.mul dst=[256] a=[0] b=col[262016] rows=1 cols=64 wait=vector:0
load dst=[261888] src=dram[145152:256] rows=1 cols=64 wait=vector:0
binary.mul dst=[256] a=[256] b=[261888] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[512] a=[256] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[640] src=[256] step=col[512] rows=1 cols=64 wait=vector:0
# 80: mlp.up of layer 0
matmul.w8.plain dst=[768] src=[640] step=[512] weights=dram[145408:1152] rows=1 inputs=64 outputs=96 wait=matrix:0,vector:0
# 81: mlp.act of layer 0
special.sigmoid dst=[261760] src=[768] rows=1 cols=96 wait=matrix:0
binary.mul dst=[768] a=[768] b=[261760] rows=1 cols=96 wait=vector:0
# 83: mlp.up of layer 0
matmul.w8.plain dst=[1152] src=[640] step=[512] weights=dram[152320:1152] rows=1 inputs=64 outputs=96
# 84: mlp.act of layer 0
binary.mul dst=[768] a=[768] b=[1152] rows=1 cols=96 wait=matrix:0,vector:0
reduce.step dst=[256] a=[768] b=1.0 rows=1 cols=96 wait=vector:0
quantize dst=[384] src=[768] step=col[256] rows=1 cols=96 wait=vector:0
# 87: mlp.down of layer 0
matmul.w8.plain dst=[640] src=[384] step=[256] weights=dram[159232:1664] rows=1 inputs=96 outputs=64 wait=vector:0
# 88: residual of layer 0
binary.add dst=[0] a=[0] b=[640] rows=1 cols=64 wait=matrix:0
# 89: norm
reduce.sum dst=[262016] a=[0] b=[0] rows=1 cols=64 wait=vector:0
muladd dst=[262016] a=[262016] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[262016] src=[262016] rows=1 cols=1 wait=vector:0
binary.mul dst=[0] a=[0] b=col[262016] rows=1 cols=64 wait=vector:0
load dst=[261888] src=dram[165888:256] rows=1 cols=64 wait=vector:0
binary.mul dst=[0] a=[0] b=[261888] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[256] a=[0] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[384] src=[0] step=col[256] rows=1 cols=64 wait=vector:0
# 97: head
matmul.w8.plain dst=[229376] src=[384] step=[256] weights=dram[166144:1152] rows=1 inputs=64 outputs=64 wait=vector:0
store dst=dram[276480:256] src=[229376] rows=1 cols=64 wait=matrix:0
