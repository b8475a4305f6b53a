# 0: arguments
bound reg=r1 most=511
bound reg=r4 most=5
bound reg=r5 most=4
reg.add dst=r6 a=r1+1 b=0
bound reg=r6 most=512
# 5: embedding
load dst=[7296] src=dram[196608:256] rows=1 cols=64
# 6: norm of layer 0
load dst=[5248] src=dram[0:256] rows=1 cols=64
reduce.sum dst=[5760] a=[7296] b=[7296] rows=1 cols=64 wait=load:1
muladd dst=[5760] a=[5760] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[5760] src=[5760] rows=1 cols=1 wait=vector:0
binary.mul dst=[5504] a=[7296] b=col[5760] rows=1 cols=64 wait=vector:0
# 11: attention.rope of layer 0
reg.mul dst=r7 a=r1 b=256
load dst=[7552] src=dram[r7+4864:256] rows=1 cols=64
# 13: norm of layer 0
binary.mul dst=[5504] a=[5504] b=[5248] rows=1 cols=64 wait=load:1,vector:0
reduce.step dst=[7808] a=[5504] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[7936] src=[5504] step=col[7808] rows=1 cols=64 wait=vector:0
# 16: attention.qkv of layer 0
matmul.w8.plain dst=[11136] src=[7936] step=[7808] weights=dram[256:1152] rows=1 inputs=64 outputs=32 wait=vector:0
matmul.w8.plain dst=[11648] src=[7936] step=[7808] weights=dram[135936:1152] rows=1 inputs=64 outputs=32
# 18: attention.rope of layer 0
copy dst=[10624] src=[11200] rows=1 cols=16 wait=matrix:1
copy dst=[10688] src=[11136] rows=1 cols=16
binary.mul dst=[10624] a=[10624] b=[7680] rows=1 cols=32 wait=load:0,vector:0
muladd dst=[11136] a=[11136] b=[7552] c=[10624] rows=1 cols=32 wait=vector:0
# 22: attention.qkv of layer 0
matmul.w8.plain dst=[11776] src=[7936] step=[7808] weights=dram[2560:1152] rows=1 inputs=64 outputs=32
# 23: attention.rope of layer 0
copy dst=[8064] src=[11136] rows=1 cols=32 wait=vector:0
copy dst=[11264] src=[11712] rows=1 cols=16 wait=matrix:1
copy dst=[11328] src=[11648] rows=1 cols=16
binary.mul dst=[11264] a=[11264] b=[7680] rows=1 cols=32 wait=vector:0
muladd dst=[11648] a=[11648] b=[7552] c=[11264] rows=1 cols=32 wait=vector:0
# 28: attention.qkv of layer 0
matmul.w8.plain dst=[11904] src=[7936] step=[7808] weights=dram[138240:1152] rows=1 inputs=64 outputs=32
# 29: attention.cache of layer 0
reduce.step dst=[8320] a=[11648] b=1.0 rows=1 cols=32 wait=vector:0
quantize dst=[8448] src=[11648] step=col[8320] rows=1 cols=32 wait=vector:0
# 31: attention.rope of layer 0
copy dst=[12032] src=[11840] rows=1 cols=16 wait=matrix:1
copy dst=[12096] src=[11776] rows=1 cols=16
binary.mul dst=[12032] a=[12032] b=[7680] rows=1 cols=32 wait=vector:0
muladd dst=[11776] a=[11776] b=[7552] c=[12032] rows=1 cols=32 wait=vector:0
# 35: attention.cache of layer 0
pack.w16 dst=dram[229376:1088] src=[8448] scale=[8320] first=r1 capacity=512 rows=1 cols=32 wait=vector:4
# 36: attention.rope of layer 0
copy dst=[8192] src=[11776] rows=1 cols=32 wait=vector:0
# 37: attention.cache of layer 0
reduce.step dst=[8576] a=[11904] b=1.0 rows=1 cols=32 wait=matrix:0
quantize dst=[8704] src=[11904] step=col[8576] rows=1 cols=32 wait=vector:0
# 39: attention.core of layer 0
binary.mul dst=[11392] a=[8064] b=0.17677669 rows=1 cols=64
reduce.step dst=[8832:4] a=[11392:128] b=1.0 rows=2 cols=32 wait=vector:0
quantize dst=[8960:64] src=[11392:128] step=col[8832:4] rows=2 cols=32 wait=vector:0
# 42: attention.cache of layer 0
pack.w16 dst=dram[264192:1088] src=[8704] scale=[8576] first=r1 capacity=512 rows=1 cols=32 wait=vector:3
# 43: attention.core of layer 0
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
  load dst=[512:64] src=dram[r11+264192:1088] rows=r12 cols=16 wait=vector:3,store:0
  matmul.w16.plain dst=[1536:1024] src=[8960:64] step=[8832:4] weights=dram[r11+229376:1088] rows=2 inputs=32 outputs=r10 fetch=store:1 wait=vector:3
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
  matmul.w16.transposed dst=[3840:128] src=[4224:512] step=[4096:4] weights=dram[r11+264192:1088] rows=2 inputs=r10 outputs=32 fetch=store:0 wait=vector:0
  muladd dst=[256:128] a=[256:128] b=col[3584:4] c=[3840:128] rows=2 cols=32 wait=matrix:0
}
special.recip dst=[128] src=[128] rows=1 cols=2
binary.mul dst=[9088:128] a=[256:128] b=col[128:4] rows=2 cols=32 wait=vector:0
reduce.step dst=[9344] a=[9088] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[9472] src=[9088] step=col[9344] rows=1 cols=64 wait=vector:0
# 73: attention.out of layer 0
matmul.w8.plain dst=[9600] src=[9472] step=[9344] weights=dram[140544:1152] rows=1 inputs=64 outputs=64 wait=vector:0
# 74: norm of layer 0
load dst=[9856] src=dram[145152:256] rows=1 cols=64
# 75: residual of layer 0
binary.add dst=[9600] a=[7296] b=[9600] rows=1 cols=64 wait=matrix:0
# 76: norm of layer 0
reduce.sum dst=[12160] a=[9600] b=[9600] rows=1 cols=64 wait=vector:0
muladd dst=[12160] a=[12160] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[12160] src=[12160] rows=1 cols=1 wait=vector:0
binary.mul dst=[10112] a=[9600] b=col[12160] rows=1 cols=64 wait=vector:0
binary.mul dst=[10112] a=[10112] b=[9856] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[10368] a=[10112] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[10496] src=[10112] step=col[10368] rows=1 cols=64 wait=vector:0
# 83: mlp.up of layer 0
matmul.w8.plain dst=[5760] src=[10496] step=[10368] weights=dram[145408:1152] rows=1 inputs=64 outputs=96 wait=vector:0
matmul.w8.plain dst=[6144] src=[10496] step=[10368] weights=dram[152320:1152] rows=1 inputs=64 outputs=96
# 85: mlp.act of layer 0
special.sigmoid dst=[6912] src=[5760] rows=1 cols=96 wait=matrix:1
binary.mul dst=[5760] a=[5760] b=[6912] rows=1 cols=96 wait=vector:0
binary.mul dst=[5760] a=[5760] b=[6144] rows=1 cols=96 wait=matrix:0,vector:0
reduce.step dst=[6528] a=[5760] b=1.0 rows=1 cols=96 wait=vector:0
quantize dst=[6656] src=[5760] step=col[6528] rows=1 cols=96 wait=vector:0
# 90: mlp.down of layer 0
matmul.w8.plain dst=[10624] src=[6656] step=[6528] weights=dram[159232:1664] rows=1 inputs=96 outputs=64 wait=vector:0
# 91: norm
load dst=[10880] src=dram[165888:256] rows=1 cols=64
# 92: residual of layer 0
binary.add dst=[10624] a=[9600] b=[10624] rows=1 cols=64 wait=matrix:0
# 93: norm
reduce.sum dst=[12288] a=[10624] b=[10624] rows=1 cols=64 wait=vector:0
muladd dst=[12288] a=[12288] b=0.015625 c=1e-6 rows=1 cols=1 wait=vector:0
special.rsqrt dst=[12288] src=[12288] rows=1 cols=1 wait=vector:0
binary.mul dst=[11136] a=[10624] b=col[12288] rows=1 cols=64 wait=vector:0
binary.mul dst=[11136] a=[11136] b=[10880] rows=1 cols=64 wait=load:0,vector:0
reduce.step dst=[7808] a=[11136] b=1.0 rows=1 cols=64 wait=vector:0
quantize dst=[7936] src=[11136] step=col[7808] rows=1 cols=64 wait=vector:0
# 100: head
matmul.w8.plain dst=[5248] src=[7936] step=[7808] weights=dram[166144:1152] rows=1 inputs=64 outputs=64 wait=vector:0
store dst=dram[299008:256] src=[5248] rows=1 cols=64 wait=matrix:0
