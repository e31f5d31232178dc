# The loop kernel: each item is a sum of products of any number of inputs, and items share no loads.
#
# It serves reductions, elementwise products, rows of dot products and, with NO_LANES, any strides at all.
# Four sums are kept going at once to hide the latency of addition: four items, or four parts of one.
# Short sums need no such help, since the core overlaps one item with the next.

ctypedef fused inputs_t:  # Four stands for any number
    One
    Two
    Three
    Four


cdef struct LoopShape:
    bint complex_
    int lanes
    int inputs
    bint plain  # no input is conjugated or repeated, so the inner loop tests nothing


cdef inline void _fetch(vector *value, LoopShape loop, const Block *block, int input_, const char *at,
                        bint partial, int count) noexcept nogil:
    if loop.lanes == NO_LANES:
        load_element(value, at, loop.complex_)
    elif not loop.plain and block.repeated[input_]:
        splat(value, at, loop.complex_)
    else:
        load(value, at, partial, count)
    if loop.complex_ and not loop.plain and block.conjugated[input_]:
        conjugate(value)


cdef inline const char *_address(const char *start, int64_t item, int64_t term) noexcept nogil:
    """In integers, since only then does GCC add the parts that a loop does not change before the loop."""
    return <const char *>(<size_t>start + <size_t>item + <size_t>term)


cdef inline void _add_term(vector *total, LoopShape loop, const Block *block, char **inputs,
                           const int64_t *item, const int64_t *depth, bint partial) noexcept nogil:
    cdef vector product, factor
    cdef int at, count = block.tail_bytes if loop.lanes == DEPTH_LANES else item[loop.inputs + 1]
    _fetch(&product, loop, block, 0, _address(inputs[0], item[1], depth[0]), partial, count)
    for at in range(1, loop.inputs):
        _fetch(&factor, loop, block, at, _address(inputs[at], item[at + 1], depth[at]), partial, count)
        multiply(&product, factor, loop.complex_)
    add(total, product)


cdef inline void _add_four_terms(vector *sums, LoopShape loop, const Block *block, char **inputs,
                                 const int64_t *items, int item_step, const int64_t *depth, int depth_step,
                                 bint partial) noexcept nogil:
    # Written out, because GCC unrolls a loop too late to keep the sums in registers.
    _add_term(&sums[0], loop, block, inputs, items, depth, partial)
    _add_term(&sums[1], loop, block, inputs, items + item_step, depth + depth_step, partial)
    _add_term(&sums[2], loop, block, inputs, items + 2 * item_step, depth + 2 * depth_step, partial)
    _add_term(&sums[3], loop, block, inputs, items + 3 * item_step, depth + 3 * depth_step, partial)


cdef inline void _add_terms(vector *sums, int count, LoopShape loop, const Block *block, char **inputs,
                            const int64_t *items, Terms terms, bint partial, Feed *feed) noexcept nogil:
    """Add `terms`, of which there is at least one."""
    cdef const int64_t *depth = terms.start
    while True:
        if count == GROUP:
            _add_four_terms(sums, loop, block, inputs, items, loop.inputs + 2, depth, 0, partial)
            depth += loop.inputs
        elif likely(depth + GROUP * loop.inputs <= terms.end):
            _add_four_terms(sums, loop, block, inputs, items, 0, depth, loop.inputs, partial)
            depth += GROUP * loop.inputs
        else:
            _add_term(sums, loop, block, inputs, items, depth, partial)
            depth += loop.inputs
        if likely(depth < terms.pause):
            continue
        if likely(depth == terms.end):
            return
        pause_sum(feed, count * block.work)
        terms.pause = min(depth + block.stretch * (GROUP // count), terms.end)


cdef inline void _run_items(vector *_, int count, LoopShape loop, const Block *block, char *output,
                            char **inputs, const int64_t *items, bint accumulate, Feed *feed) noexcept nogil:
    cdef vector sums[GROUP]
    cdef char *targets[GROUP]
    cdef bint partial = False
    cdef int at, width = loop.inputs + 2
    for at in range(GROUP):
        clear(&sums[at])
    for at in range(count if loop.lanes == ITEM_LANES else 0):
        partial |= items[at * width + width - 1] < VECTOR_BYTES
    if loop.lanes == DEPTH_LANES:
        if block.terms.start < block.terms.end:
            _add_terms(sums, count, loop, block, inputs, items, block.terms, False, feed)
        if block.tail_bytes:
            _add_terms(sums, count, loop, block, inputs, items, block.tails, True, feed)
    elif partial:
        _add_terms(sums, count, loop, block, inputs, items, block.terms, True, feed)
    else:
        _add_terms(sums, count, loop, block, inputs, items, block.terms, False, feed)
    if count == 1 and block.depth >= GROUP:
        add(&sums[0], sums[1])
        add(&sums[2], sums[3])
        add(&sums[0], sums[2])
    for at in range(count):
        targets[at] = output + items[at * width]
        if loop.lanes == ITEM_LANES:
            write_vector(targets[at], sums[at], partial, items[at * width + width - 1], accumulate)
        elif loop.lanes == NO_LANES:
            write_element(targets[at], sums[at], loop.complex_, accumulate)
    if loop.lanes == DEPTH_LANES:
        write_totals(targets, sums, count, loop.complex_, accumulate)


cdef inline void _run_short_sum(vector *_, int depth, LoopShape loop, const Block *block, char *output,
                                char **starts, const int64_t *item, bint partial,
                                bint accumulate) noexcept nogil:
    cdef int64_t no_offsets[MAX_UNROLLED_INPUTS]
    cdef vector total
    cdef int at
    for at in range(loop.inputs):
        no_offsets[at] = 0
    clear(&total)
    for at in range(depth):
        _add_term(&total, loop, block, starts + at * loop.inputs, item, no_offsets, partial)
    if loop.lanes == NO_LANES:
        write_element(output + item[0], total, loop.complex_, accumulate)
    else:
        write_vector(output + item[0], total, partial, item[loop.inputs + 1], accumulate)


cdef inline void _run_short_sums(vector *vector_, int depth, LoopShape loop, const Block *block, char *output,
                                 char **inputs, bint accumulate, Feed *feed) noexcept nogil:
    """With a pointer for each factor of each term and no loop over them, an item is about 1.4x as fast."""
    cdef char *starts[MAX_SHORT_SUM * MAX_UNROLLED_INPUTS]
    cdef int at, width = loop.inputs + 2
    cdef int64_t count = 2 * GROUP if feed else block.items.count
    cdef const int64_t *item = block.items.entries
    cdef const int64_t *end = item + block.items.count * width
    cdef const int64_t *pause
    if depth != block.depth or not is_short_sum(loop.lanes, loop.inputs, depth):
        return
    for at in range(depth * loop.inputs):
        starts[at] = inputs[at % loop.inputs] + block.terms.start[at]
    while item < end:
        pause = min(item + count * width, end)
        while item < pause:
            if loop.lanes == NO_LANES or likely(item[width - 1] == VECTOR_BYTES):
                _run_short_sum(vector_, depth, loop, block, output, starts, item, False, accumulate)
            else:
                _run_short_sum(vector_, depth, loop, block, output, starts, item, True, accumulate)
            item += width
        report_work(feed, count * block.work)


cdef inline void _run_loop(vector *vector_, LoopShape loop, const Block *block, char *output, char **inputs,
                           bint accumulate, Feed *feed) noexcept nogil:
    cdef int width = loop.inputs + 2
    cdef const int64_t *items = block.items.entries
    cdef const int64_t *end = items + block.items.count * width
    while items + GROUP * width <= end:
        _run_items(vector_, GROUP, loop, block, output, inputs, items, accumulate, feed)
        report_work(feed, GROUP * block.work)
        items += GROUP * width
    while items < end:
        _run_items(vector_, 1, loop, block, output, inputs, items, accumulate, feed)
        report_work(feed, block.work)
        items += width


cdef inline void _run_unrolled(vector *vector_, LoopShape loop, const Block *block, char *output,
                               char **inputs, bint accumulate, Feed *feed) noexcept nogil:
    if vector in unvectored or not is_short_sum(loop.lanes, loop.inputs, block.depth):
        _run_loop(vector_, loop, block, output, inputs, accumulate, feed)
    else:
        _run_short_sums(vector_, 1, loop, block, output, inputs, accumulate, feed)
        _run_short_sums(vector_, 2, loop, block, output, inputs, accumulate, feed)
        _run_short_sums(vector_, 3, loop, block, output, inputs, accumulate, feed)
        _run_short_sums(vector_, 4, loop, block, output, inputs, accumulate, feed)


cdef void _loop_kernel(const Block *original, char **data, bint accumulate, Feed *feed, vector *_vector,
                       parts_t *_parts, lanes_t *_lanes, inputs_t *_inputs) noexcept nogil:
    # Local copies, which no store can alias.
    cdef Block block = original[0]
    cdef char *inputs[MAX_UNROLLED_INPUTS]
    cdef LoopShape loop = LoopShape(parts_t is Two, sizeof(lanes_t) - 1, sizeof(inputs_t), True)
    cdef int at
    if inputs_t is Four:
        loop.inputs, loop.plain = block.input_count, False
        _run_loop(_vector, loop, &block, data[0], data + 1, accumulate, feed)
    else:
        for at in range(loop.inputs):
            inputs[at] = data[at + 1]
        if block.plain or (loop.lanes == NO_LANES and not loop.complex_):
            _run_unrolled(_vector, loop, &block, data[0], inputs, accumulate, feed)
        else:
            loop.plain = False
            _run_unrolled(_vector, loop, &block, data[0], inputs, accumulate, feed)


cdef inline void _offer_loop(kernel_fn *loops, vector *_vector, parts_t *_parts, lanes_t *_lanes,
                             inputs_t *_inputs) noexcept nogil:
    cdef void (*kernel)(const Block *, char **, bint, Feed *, vector *, parts_t *, lanes_t *,
                        inputs_t *) noexcept nogil
    kernel = _loop_kernel
    loops[sizeof(inputs_t) - 1] = <kernel_fn>kernel


cdef inline void offer_loops(Arithmetic *arithmetic, vector *vector_, parts_t *parts,
                             lanes_t *lanes) noexcept nogil:
    cdef kernel_fn *loops = arithmetic.loops[sizeof(lanes_t) - 1]
    _offer_loop(loops, vector_, parts, lanes, <One *>NULL)
    _offer_loop(loops, vector_, parts, lanes, <Two *>NULL)
    _offer_loop(loops, vector_, parts, lanes, <Three *>NULL)
    _offer_loop(loops, vector_, parts, lanes, <Four *>NULL)
