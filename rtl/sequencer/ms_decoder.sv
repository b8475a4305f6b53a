// Sorts an instruction's operands into slots and terms, and finds the faults that need no register.
//
// The vector lanes always compute `a * b + c`, so the sources that an instruction lacks become the
// constants that make that its function. Bits that must pass unchanged go in `c`.
module ms_decoder
  import ms_isa_pkg::*;
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  line_t      word_i,
  output fields_t    fields_o,
  output term64_t    terms_o[Terms],
  output logic [3:0] fault_o
);
  typedef struct packed {
    logic  bad;
    slot_t slot;
    term64_t address;
  } placed_t;

  function automatic term64_t widened(term32_t term);
    return '{offset: 64'($signed(term.offset)), reg_id: term.reg_id};
  endfunction

  function automatic placed_t far(term64_t address, logic [31:0] stride);
    return {1'b0, SourceFull, 1'b0, AlignLine, stride, address};
  endfunction

  function automatic placed_t words(rows_t at, alignment_e alignment);
    return {1'b0, SourceFull, 1'b0, alignment, at.stride, widened(at.address)};
  endfunction

  function automatic placed_t floats(rows_t at);
    return words(at, AlignGroup);
  endfunction

  function automatic placed_t halves(rows_t at);
    return {1'b0, SourceFull, 1'b1, AlignLine, at.stride, widened(at.address)};
  endfunction

  function automatic placed_t column(rows_t at);
    return {1'b0, SourceColumn, 1'b0, AlignWord, at.stride, widened(at.address)};
  endfunction

  function automatic placed_t constant(f32_t value);
    return {1'b0, SourceConstant, 1'b0, AlignWord, value, term64_t'(0)};
  endfunction

  function automatic placed_t source(source_t from, alignment_e alignment);
    source = words(from.rows, from.mode == SourceFull ? alignment : AlignWord);
    source.slot.mode = from.mode;
    source.bad = from.mode > SourceConstant || (from.mode == SourceConstant && from.rows.address != '0);
  endfunction

  function automatic logic bad_waits(waits_t waits);
    bad_waits = 1'b0;
    for (int unit = 0; unit < Units; unit++) bad_waits |= !waits[unit].present && waits[unit].slack != '0;
  endfunction

  logic [511-HeaderBits:0] body;
  assign body = word_i[511:HeaderBits];

  reg_op_t scalar;
  bound_op_t bound;
  loop_op_t loop;
  read_op_t read;
  load_op_t load;
  matmul_op_t matmul;
  binary_op_t binary;
  muladd_op_t muladd;
  special_op_t special;
  reduce_op_t reduce;
  quantize_op_t quantize;
  convert_op_t convert;
  copy_op_t copy;
  mask_op_t mask;
  topk_op_t topk;
  find_op_t find;
  store_op_t store;
  pack_op_t pack;

  assign scalar = body[$bits(scalar)-1:0];
  assign bound = body[$bits(bound)-1:0];
  assign loop = body[$bits(loop)-1:0];
  assign read = body[$bits(read)-1:0];
  assign load = body[$bits(load)-1:0];
  assign matmul = body[$bits(matmul)-1:0];
  assign binary = body[$bits(binary)-1:0];
  assign muladd = body[$bits(muladd)-1:0];
  assign special = body[$bits(special)-1:0];
  assign reduce = body[$bits(reduce)-1:0];
  assign quantize = body[$bits(quantize)-1:0];
  assign convert = body[$bits(convert)-1:0];
  assign copy = body[$bits(copy)-1:0];
  assign mask = body[$bits(mask)-1:0];
  assign topk = body[$bits(topk)-1:0];
  assign find = body[$bits(find)-1:0];
  assign store = body[$bits(store)-1:0];
  assign pack = body[$bits(pack)-1:0];

  localparam term32_t Once = '{offset: 32'd1, reg_id: '0};

  placed_t dst, a, b, c;
  term32_t rows, cols, extra;
  logic known, bad;

  always_comb begin
    fields_o = '0;
    {fields_o.waits, fields_o.opcode} = word_i[HeaderBits-1:0];
    dst = constant('0);
    a = constant('0);
    b = constant(One);
    c = constant(MinusZero);
    rows = Once;
    cols = Once;
    extra = Once;
    known = 1'b1;
    bad = 1'b0;
    unique case (fields_o.opcode)
      OpSync: bad = body != '0;
      OpReg: begin
        bad = body >> $bits(scalar) != '0 || scalar.function_ > ScalarLast;
        {fields_o.choice, fields_o.reg_id} = {scalar.function_, scalar.dst};
        {b.address, c.address} = {scalar.a, scalar.b};
      end
      OpBound: begin
        bad = body >> $bits(bound) != '0;
        b.address.reg_id = bound.reg_;
        fields_o.number = bound.most;
      end
      OpLoop: begin
        bad = body >> $bits(loop) != '0;
        {fields_o.reg_id, rows, fields_o.number} = {loop.index, loop.count, loop.length};
      end
      OpRead: begin
        bad = body >> $bits(read) != '0;
        fields_o.reg_id = read.dst;
        a = column({32'd0, read.src});
      end
      OpLoad: begin
        bad = body >> $bits(load) != '0;
        fields_o.in_dram = 1'b1;
        dst = words(load.dst, AlignLine);
        c = far(load.src.address, load.src.stride);
        {rows, cols} = {load.rows, load.cols};
      end
      OpMatmul: begin
        fields_o.format = {word_i[511], matmul.format};
        fields_o.transposed = matmul.orientation == OrientationTransposed;
        fields_o.in_dram = !matmul.weights.in_scratchpad;
        fields_o.fetch_waits = matmul.fetch;
        bad = body[510-HeaderBits:$bits(matmul)] != '0 || fields_o.format > FormatLast || bad_waits(matmul.fetch)
            || (fields_o.transposed && has_group_scales(fields_o.format));
        dst = words(matmul.dst, AlignLine);
        a = halves(matmul.src);
        b = column(matmul.step);
        c = far(matmul.weights.address, matmul.weights.stride);
        {rows, cols, extra} = {matmul.rows, matmul.outputs, matmul.inputs};
      end
      OpBinary: begin
        bad = body >> $bits(binary) != '0 || binary.function_ > BinaryLast;
        fields_o.choice = binary.function_;
        dst = floats(binary.dst);
        a = source(binary.a, AlignGroup);
        if (binary.function_ == BinaryMul) b = source(binary.b, AlignGroup);
        else c = source(binary.b, AlignGroup);
        {rows, cols} = {binary.rows, binary.cols};
      end
      OpMuladd: begin
        bad = body >> $bits(muladd) != '0;
        dst = floats(muladd.dst);
        a = source(muladd.a, AlignGroup);
        b = source(muladd.b, AlignGroup);
        c = source(muladd.c, AlignGroup);
        {rows, cols} = {muladd.rows, muladd.cols};
      end
      OpSpecial: begin
        bad = body >> $bits(special) != '0 || special.function_ > SpecialLast;
        fields_o.choice = special.function_;
        dst = floats(special.dst);
        a = source(special.src, AlignGroup);
        if (special.function_ == SpecialExp) b = constant(Log2E);
        if (special.function_ == SpecialSigmoid) b = constant(Log2E | MinusZero);
        {rows, cols} = {special.rows, special.cols};
      end
      OpReduce: begin
        bad = body >> $bits(reduce) != '0;
        fields_o.choice = 3'(reduce.function_);
        dst = column(reduce.dst);
        a = source(reduce.a, AlignGroup);
        b = source(reduce.b, AlignGroup);
        c = constant(reduce.function_ == ReduceSum ? '0 : MinusInfinity);
        {rows, cols} = {reduce.rows, reduce.cols};
      end
      OpQuantize: begin
        bad = body >> $bits(quantize) != '0;
        dst = halves(quantize.dst);
        a = source(quantize.src, AlignGroup);
        b = source(quantize.step, AlignGroup);
        c = constant(RoundingBias);
        {rows, cols} = {quantize.rows, quantize.cols};
      end
      OpConvert: begin
        bad = body >> $bits(convert) != '0;
        fields_o.choice = 3'(convert.function_);
        dst = convert.function_ == ConvertNarrow ? halves(convert.dst) : floats(convert.dst);
        a = convert.function_ == ConvertNarrow ? floats(convert.src) : constant(LeastNormalHalf);
        if (convert.function_ == ConvertWiden) c = halves(convert.src);
        {rows, cols} = {convert.rows, convert.cols};
      end
      OpCopy: begin
        bad = body >> $bits(copy) != '0;
        dst = words(copy.dst, AlignWord);
        c = source(copy.src, AlignWord);
        {rows, cols} = {copy.rows, copy.cols};
      end
      OpMask: begin
        bad = body >> $bits(mask) != '0 || mask.repeat_ == '0;
        {fields_o.number, fields_o.band_rows} = {mask.width, mask.repeat_};
        dst = floats(mask.dst);
        c = source(mask.fill, AlignGroup);
        {rows, cols, extra} = {mask.rows, mask.cols, mask.last};
      end
      OpTopk: begin
        bad = body >> $bits(topk) != '0;
        fields_o.number = topk.count;
        dst = floats(topk.dst);
        c = floats(topk.src);
        {rows, cols} = {topk.rows, topk.cols};
      end
      OpFind: begin
        bad = body >> $bits(find) != '0;
        dst = words({32'd0, find.dst}, AlignWord);
        a = column(find.src);
        rows = find.rows;
      end
      OpStore: begin
        bad = body >> $bits(store) != '0;
        fields_o.in_dram = 1'b1;
        a = words(store.src, AlignLine);
        c = far(store.dst.address, store.dst.stride);
        {rows, cols} = {store.rows, store.cols};
      end
      OpPack: begin
        fields_o.format = {word_i[511], pack.format};
        bad = body[510-HeaderBits:$bits(pack)] != '0 || has_group_scales(fields_o.format);
        fields_o.in_dram = !pack.dst.in_scratchpad;
        fields_o.number = pack.capacity;
        a = halves(pack.src);
        b = column(pack.scale);
        c = far(pack.dst.address, pack.dst.stride);
        {rows, cols, extra} = {pack.rows, pack.cols, pack.first};
      end
      default: known = 1'b0;
    endcase
    fields_o.slots = {c.slot, b.slot, a.slot, dst.slot};
    bad |= dst.bad || a.bad || b.bad || c.bad || bad_waits(fields_o.waits);
  end

  assign terms_o = '{dst.address, a.address, b.address, c.address, widened(rows), widened(cols), widened(extra)};
  assign fault_o = !known ? FaultBadOpcode : bad ? FaultBadField : '0;
endmodule
