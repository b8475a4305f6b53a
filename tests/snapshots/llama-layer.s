# 0: arguments
bound reg=r1 most=511
bound reg=r4 most=5
bound reg=r5 most=4
reg.add dst=r6 a=r1+1 b=0
bound reg=r6 most=512
# 5: embedding
load dst=[7296] src=dram[192512:256] rows=1 cols=64
# 6: norm of layer 0
reduce.sum dst=[6528] a=[7296] b=[7296] rows=1 cols=64 wait=load:0
muladd dst=[6528] a=[6528] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[6528] src=[6528] rows=1 cols=1 wait=vector:0
binary.mul dst=[5248] a=[7296] b=col[6528] rows=1 cols=64 wait=vector:0
load dst=[5504] src=dram[0:256] rows=1 cols=64
binary.mul dst=[5248] a=[5248] b=[5504] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[7552] a=[5248] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[7680] src=[5248] step=col[7552] rows=1 cols=64 wait=vector:0
# 14: attention.qkv of layer 0
matmul.w8.plain dst=[7808] src=[7680] step=[7552] weights=dram[256:1152] rows=1 inputs=64 outputs=64 wait=vector:0
# 15: attention.rope of layer 0
reg.mul dst=r7 a=r1 b=256
load dst=[8064] src=dram[r7+4864:256] rows=1 cols=64
# 17: attention.qkv of layer 0
matmul.w8.plain dst=[11904] src=[7680] step=[7552] weights=dram[135936:1152] rows=1 inputs=64 outputs=32
# 18: attention.rope of layer 0
copy dst=[11392:128] src=[7872:128] rows=2 cols=16 wait=matrix:1
copy dst=[11456:128] src=[7808:128] rows=2 cols=16
binary.mul dst=[11392:128] a=[11392:128] b=[8192] rows=2 cols=32 wait=load:0,vector:0
muladd dst=[7808:128] a=[7808:128] b=[8064] c=[11392:128] rows=2 cols=32 wait=vector:0
# 22: attention.qkv of layer 0
matmul.w8.plain dst=[12032] src=[7680] step=[7552] weights=dram[138240:1152] rows=1 inputs=64 outputs=32
# 23: attention.rope of layer 0
copy dst=[12160] src=[11968] rows=1 cols=16 wait=matrix:1
copy dst=[12224] src=[11904] rows=1 cols=16
binary.mul dst=[12160] a=[12160] b=[8192] rows=1 cols=32 wait=vector:0
muladd dst=[11904] a=[11904] b=[8064] c=[12160] rows=1 cols=32 wait=vector:0
# 27: attention.cache of layer 0
reduce.step dst=[8320] a=[11904] b=1.0 rows=1 cols=32 wait=vector:0
quantize dst=[8448] src=[11904] step=col[8320] rows=1 cols=32 wait=vector:0
reduce.step dst=[8576] a=[12032] b=1.0 rows=1 cols=32 wait=matrix:0
quantize dst=[8704] src=[12032] step=col[8576] rows=1 cols=32 wait=vector:0
pack.w16 dst=dram[225280:1088] src=[8448] scale=[8320] first=r1 capacity=512 rows=1 cols=32 wait=vector:2
# 32: attention.core of layer 0
binary.mul dst=[11648] a=[7808] b=0.17677669 rows=1 cols=64
reduce.step dst=[8832:4] a=[11648:128] b=1.0 rows=2 cols=32 wait=vector:0
quantize dst=[8960:64] src=[11648:128] step=col[8832:4] rows=2 cols=32 wait=vector:0
# 35: attention.cache of layer 0
pack.w16 dst=dram[260096:1088] src=[8704] scale=[8576] first=r1 capacity=512 rows=1 cols=32 wait=vector:3
# 36: attention.core of layer 0
copy dst=[0] src=-3.4028235e38 rows=1 cols=2
copy dst=[128] src=0.0 rows=1 cols=2
copy dst=[256:128] src=0.0 rows=2 cols=32
reg.shr dst=r7 a=r6+255 b=8
loop index=r8 count=r7 {
  reg.mul dst=r9 a=r8 b=256
  reg.sub dst=r10 a=r6 b=r9
  reg.min dst=r10 a=r10 b=256
  reg.mul dst=r11 a=r8 b=17408
  reg.shr dst=r12 a=r10+15 b=4
  load dst=[512:64] src=dram[r11+260096:1088] rows=r12 cols=16 wait=vector:3,store:0
  matmul.w16.plain dst=[1536:1024] src=[8960:64] step=[8832:4] weights=dram[r11+225280:1088] rows=2 inputs=32 outputs=r10 fetch=store:1 wait=vector:3
  reduce.max dst=[3712:4] a=[1536:1024] b=1.0 rows=2 cols=r10 wait=matrix:0
  copy dst=[3584] src=[0] rows=1 cols=2 wait=vector:3
  binary.max dst=[0] a=[0] b=[3712] rows=1 cols=2 wait=vector:1
  binary.sub dst=[3584] a=[3584] b=[0] rows=1 cols=2 wait=vector:0
  binary.sub dst=[1536:1024] a=[1536:1024] b=col[0:4] rows=2 cols=r10
  special.exp dst=[3584] src=[3584] rows=1 cols=2 wait=vector:1
  special.exp dst=[1536:1024] src=[1536:1024] rows=2 cols=r10 wait=vector:1
  reduce.sum dst=[3712:4] a=[1536:1024] b=1.0 rows=2 cols=r10 wait=vector:0
  muladd dst=[128] a=[128] b=[3584] c=[3712] rows=1 cols=2 wait=vector:0
  binary.mul dst=[1536:1024] a=[1536:1024] b=[512] rows=2 cols=r10 wait=load:0
  reduce.step dst=[4096:4] a=[1536:1024] b=1.0 rows=2 cols=r10 wait=vector:0
  quantize dst=[4224:512] src=[1536:1024] step=col[4096:4] rows=2 cols=r10 wait=vector:0
  matmul.w16.transposed dst=[3840:128] src=[4224:512] step=[4096:4] weights=dram[r11+260096:1088] rows=2 inputs=r10 outputs=32 fetch=store:0 wait=vector:0
  muladd dst=[256:128] a=[256:128] b=col[3584:4] c=[3840:128] rows=2 cols=32 wait=matrix:0
}
special.recip dst=[128] src=[128] rows=1 cols=2
binary.mul dst=[9088:128] a=[256:128] b=col[128:4] rows=2 cols=32 wait=vector:0
reduce.step dst=[9344] a=[9088] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[9472] src=[9088] step=col[9344] rows=1 cols=64 wait=vector:0
# 66: attention.out of layer 0
matmul.w8.plain dst=[9600] src=[9472] step=[9344] weights=dram[140544:1152] rows=1 inputs=64 outputs=64 wait=vector:0
# 67: residual of layer 0
binary.add dst=[9600] a=[7296] b=[9600] rows=1 cols=64 wait=matrix:0
# 68: norm of layer 0
reduce.sum dst=[12288] a=[9600] b=[9600] rows=1 cols=64 wait=vector:0
muladd dst=[12288] a=[12288] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[12288] src=[12288] rows=1 cols=1 wait=vector:0
binary.mul dst=[9856] a=[9600] b=col[12288] rows=1 cols=64 wait=vector:0
load dst=[10112] src=dram[145152:256] rows=1 cols=64
binary.mul dst=[9856] a=[9856] b=[10112] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[10368] a=[9856] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[10496] src=[9856] step=col[10368] rows=1 cols=64 wait=vector:0
# 76: mlp.up of layer 0
matmul.w8.plain dst=[5760] src=[10496] step=[10368] weights=dram[145408:1152] rows=1 inputs=64 outputs=96 wait=vector:0
matmul.w8.plain dst=[6144] src=[10496] step=[10368] weights=dram[152320:1152] rows=1 inputs=64 outputs=96
# 78: mlp.act of layer 0
special.sigmoid dst=[6912] src=[5760] rows=1 cols=96 wait=matrix:1
binary.mul dst=[5760] a=[5760] b=[6912] rows=1 cols=96 wait=vector:0
binary.mul dst=[5760] a=[5760] b=[6144] rows=1 cols=96 wait=matrix:0,vector:0
reduce.step dst=[6528] a=[5760] b=1.0 rows=1 cols=96 wait=vector:0
quantize dst=[6656] src=[5760] step=col[6528] rows=1 cols=96 wait=vector:0
# 83: mlp.down of layer 0
matmul.w8.plain dst=[10624] src=[6656] step=[6528] weights=dram[159232:1664] rows=1 inputs=96 outputs=64 wait=vector:0
# 84: residual of layer 0
binary.add dst=[10624] a=[9600] b=[10624] rows=1 cols=64 wait=matrix:0
# 85: norm
reduce.sum dst=[12416] a=[10624] b=[10624] rows=1 cols=64 wait=vector:0
muladd dst=[12416] a=[12416] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[12416] src=[12416] rows=1 cols=1 wait=vector:0
binary.mul dst=[10880] a=[10624] b=col[12416] rows=1 cols=64 wait=vector:0
load dst=[11136] src=dram[165888:256] rows=1 cols=64
binary.mul dst=[10880] a=[10880] b=[11136] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[7552] a=[10880] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[7680] src=[10880] step=col[7552] rows=1 cols=64 wait=vector:0
# 93: head
matmul.w8.plain dst=[5248] src=[7680] step=[7552] weights=dram[166144:1152] rows=1 inputs=64 outputs=64 wait=vector:0
store dst=dram[294912:256] src=[5248] rows=1 cols=64 wait=matrix:0
