# The loop kernel: each item is a sum of products of any number of inputs, and items share no loads.
#
# It serves reductions, elementwise products, rows of dot products and, with NO_LANES, any strides at all.
# Four sums are kept going at once to hide the latency of addition: four items, or four parts of one.
# Short sums need no such help, since the core overlaps one item with the next.

# Constants, in each instance of the kernel.
cdef struct Loop:
    Product product
    Lanes lanes
    int inputs
    bint plain  # no input is conjugated or repeated, so the inner loop tests nothing


cdef inline void _fetch(vector *value, Loop loop, const LoopCall *call, int input_, const char *at,
                        bint partial, int count) noexcept nogil:
    if loop.lanes == NO_LANES:
        load_element(value, at, loop.product == COMPLEX)
    elif loop.lanes == BATCH_LANES and not loop.plain and call.repeated[input_]:
        splat(value, at, loop.product == COMPLEX)
    else:
        load(value, at, partial, count)
    if loop.product == COMPLEX and not loop.plain and call.conjugated[input_]:
        conjugate(value)


cdef inline const char *_address(const char *start, int64_t item, int64_t term) noexcept nogil:
    """In integers, since only then does GCC add the parts that a loop does not change before the loop."""
    return <const char *>(<size_t>start + <size_t>item + <size_t>term)


cdef inline void find_term(vector *product, Loop loop, const LoopCall *call, char **inputs, const Item *item,
                           const int64_t *term, bint partial) noexcept nogil:
    cdef vector factor
    cdef int at, count = call.sum.tail_bytes if loop.lanes == K_LANES else item.bytes
    _fetch(product, loop, call, 0, _address(inputs[0], item.inputs[0], term[0]), partial, count)
    for at in range(1, loop.inputs):
        _fetch(&factor, loop, call, at, _address(inputs[at], item.inputs[at], term[at]), partial, count)
        multiply(product, factor, loop.product)
    if loop.lanes == K_LANES and partial:
        clear_past(product, count, loop.product)


cdef inline void _add_term(vector *total, Loop loop, const LoopCall *call, char **inputs, const Item *item,
                           const int64_t *term, bint partial) noexcept nogil:
    cdef vector product
    find_term(&product, loop, call, inputs, item, term, partial)
    add(total, product, loop.product)


cdef inline void _add_four_terms(vector *sums, Loop loop, const LoopCall *call, char **inputs,
                                 const Item *items, int item_step, const int64_t *term, int term_step,
                                 bint partial) noexcept nogil:
    # Written out, because GCC unrolls a loop too late to keep the sums in registers.
    cdef int n = loop.inputs
    _add_term(&sums[0], loop, call, inputs, items, term, partial)
    _add_term(&sums[1], loop, call, inputs, item_at(items, item_step, n), term + term_step, partial)
    _add_term(&sums[2], loop, call, inputs, item_at(items, 2 * item_step, n), term + 2 * term_step, partial)
    _add_term(&sums[3], loop, call, inputs, item_at(items, 3 * item_step, n), term + 3 * term_step, partial)


cdef inline void _add_terms(vector *sums, int item_count, Loop loop, const LoopCall *call, char **inputs,
                            const Item *items, const int64_t *term, int64_t count, bint partial,
                            Pauses pauses) noexcept nogil:
    """Add at least one term."""
    cdef int64_t stretch = pauses.terms * (LOOP_SUMS // item_count) * loop.inputs
    cdef const int64_t *end = term + count * loop.inputs
    cdef const int64_t *pause = term + min(stretch, count * loop.inputs)
    while True:
        if item_count == LOOP_SUMS:
            _add_four_terms(sums, loop, call, inputs, items, 1, term, 0, partial)
            term += loop.inputs
        elif likely(term + LOOP_SUMS * loop.inputs <= end):
            _add_four_terms(sums, loop, call, inputs, items, 0, term, loop.inputs, partial)
            term += LOOP_SUMS * loop.inputs
        else:
            _add_term(sums, loop, call, inputs, items, term, partial)
            term += loop.inputs
        if likely(term < pause):
            continue
        if likely(term == end):
            return
        pause_sum(pauses)
        pause = min(term + stretch, end)


cdef inline void _run_items(vector *sums, int count, Loop loop, const LoopCall *call, char *output,
                            char **inputs, const Item *items, bint accumulate, Pauses pauses) noexcept nogil:
    cdef char *targets[LOOP_SUMS]
    cdef const int64_t *tails = call.terms + call.sum.whole * loop.inputs
    cdef bint partial = False
    cdef int at
    for at in range(LOOP_SUMS):
        clear(&sums[at], loop.product)
    for at in range(count if loop.lanes == BATCH_LANES else 0):
        partial |= item_at(items, at, loop.inputs).bytes < VECTOR_BYTES
    pauses.work = count * call.head.work
    if loop.lanes == K_LANES:
        if call.sum.whole:
            _add_terms(sums, count, loop, call, inputs, items, call.terms, call.sum.whole, False, pauses)
        if call.sum.tails:
            _add_terms(sums, count, loop, call, inputs, items, tails, call.sum.tails, True, pauses)
    elif partial:
        _add_terms(sums, count, loop, call, inputs, items, call.terms, call.sum.whole, True, pauses)
    else:
        _add_terms(sums, count, loop, call, inputs, items, call.terms, call.sum.whole, False, pauses)
    if count == 1 and call.sum.whole + call.sum.tails >= LOOP_SUMS:
        add(&sums[0], sums[1], loop.product)
        add(&sums[2], sums[3], loop.product)
        add(&sums[0], sums[2], loop.product)
    for at in range(count):
        targets[at] = output + item_at(items, at, loop.inputs).output
        if loop.lanes == BATCH_LANES:
            write_vector(targets[at], sums[at], loop.product, partial, item_at(items, at, loop.inputs).bytes,
                         accumulate)
        elif loop.lanes == NO_LANES:
            write_element(targets[at], sums[at], loop.product, accumulate)
    if loop.lanes == K_LANES:
        write_totals(targets, sums, count, loop.product, accumulate)
    report_work(pauses.prefetcher, pauses.work)


cdef inline void _run_long_sums(vector *sums, Loop loop, const LoopCall *call, char *output, char **inputs,
                                bint accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef Pauses pauses = plan_pauses(prefetcher, LOOP_SUMS * call.head.work, call.sum)
    cdef const Item *items = call.items
    cdef const Item *end = item_at(items, call.item_count, loop.inputs)
    while item_at(items, LOOP_SUMS, loop.inputs) <= end:
        _run_items(sums, LOOP_SUMS, loop, call, output, inputs, items, accumulate, pauses)
        items = item_at(items, LOOP_SUMS, loop.inputs)
    while items < end:
        _run_items(sums, 1, loop, call, output, inputs, items, accumulate, pauses)
        items = item_at(items, 1, loop.inputs)


cdef inline void _run_short_sum(vector *total, int terms, Loop loop, const LoopCall *call, char *output,
                                char **starts, const Item *item, bint partial,
                                bint accumulate) noexcept nogil:
    cdef int64_t no_offsets[MAX_UNROLLED_INPUTS]
    cdef int at
    for at in range(loop.inputs):
        no_offsets[at] = 0
    clear(total, loop.product)
    for at in range(terms):
        _add_term(total, loop, call, starts + at * loop.inputs, item, no_offsets, partial)
    if loop.lanes == NO_LANES:
        write_element(output + item.output, total[0], loop.product, accumulate)
    else:
        write_vector(output + item.output, total[0], loop.product, partial, item.bytes, accumulate)


cdef inline void _run_short_run(vector *total, int terms, Loop loop, const LoopCall *call, char *output,
                                char **starts, const Item *run, const int64_t *steps,
                                bint accumulate) noexcept nogil:
    """An item that may be several vectors long."""
    cdef int64_t words[MAX_UNROLLED_INPUTS + 2]
    cdef Item *item = <Item *>words
    cdef int at
    item.output, item.bytes = run.output, run.bytes
    for at in range(loop.inputs):
        item.inputs[at] = run.inputs[at]
    while likely(item.bytes >= VECTOR_BYTES):
        _run_short_sum(total, terms, loop, call, output, starts, item, False, accumulate)
        item.output, item.bytes = item.output + VECTOR_BYTES, item.bytes - VECTOR_BYTES
        for at in range(loop.inputs):
            item.inputs[at] += steps[at]
    if item.bytes:
        _run_short_sum(total, terms, loop, call, output, starts, item, True, accumulate)


cdef inline void _run_short_sums(vector *sums, int terms, Loop loop, const LoopCall *call, char *output,
                                 char **inputs, bint accumulate, Prefetcher *prefetcher) noexcept nogil:
    """With a pointer for each factor of each term and no loop over them, an item is about 1.4x as fast."""
    cdef char *starts[MAX_SHORT_SUM * MAX_UNROLLED_INPUTS]
    cdef int64_t steps[MAX_UNROLLED_INPUTS]
    cdef int64_t count = call.item_count if not prefetcher else 2 * LOOP_SUMS if loop.lanes == NO_LANES else 1
    cdef const Item *item = call.items
    cdef const Item *end = item_at(item, call.item_count, loop.inputs)
    cdef const Item *pause
    cdef int at
    if terms != call.sum.whole or not is_short_sum(loop.lanes, loop.inputs, terms):
        return
    for at in range(terms * loop.inputs):
        starts[at] = inputs[at % loop.inputs] + call.terms[at]
    for at in range(loop.inputs):
        steps[at] = VECTOR_BYTES if loop.plain or not call.repeated[at] else 0
    while item < end:
        pause = min(item_at(item, count, loop.inputs), end)
        while item < pause:
            if loop.lanes == NO_LANES:
                _run_short_sum(sums, terms, loop, call, output, starts, item, False, accumulate)
            else:
                _run_short_run(sums, terms, loop, call, output, starts, item, steps, accumulate)
            item = item_at(item, 1, loop.inputs)
        report_work(prefetcher, count * call.head.work)


cdef inline void _run_unrolled(vector *sums, Loop loop, const LoopCall *call, char *output, char **inputs,
                               bint accumulate, Prefetcher *prefetcher) noexcept nogil:
    if vector in unvectored or not is_short_sum(loop.lanes, loop.inputs, call.sum.whole):
        _run_long_sums(sums, loop, call, output, inputs, accumulate, prefetcher)
    else:
        _run_short_sums(sums, 1, loop, call, output, inputs, accumulate, prefetcher)
        _run_short_sums(sums, 2, loop, call, output, inputs, accumulate, prefetcher)
        _run_short_sums(sums, 3, loop, call, output, inputs, accumulate, prefetcher)
        _run_short_sums(sums, 4, loop, call, output, inputs, accumulate, prefetcher)


cdef inline void run_loop(vector *sums, Loop loop, const LoopCall *original, char **data, bint accumulate,
                          Prefetcher *prefetcher) noexcept nogil:
    """For up to MAX_UNROLLED_INPUTS inputs."""
    cdef LoopCall call = original[0]  # local copies, which no store can alias
    cdef char *inputs[MAX_UNROLLED_INPUTS]
    cdef int at
    for at in range(loop.inputs):
        inputs[at] = data[at + 1]
    if call.plain or (loop.lanes != BATCH_LANES and loop.product != COMPLEX):
        _run_unrolled(sums, loop, &call, data[0], inputs, accumulate, prefetcher)
    else:
        loop.plain = False
        _run_unrolled(sums, loop, &call, data[0], inputs, accumulate, prefetcher)


cdef inline void run_any_loop(vector *sums, Product product, Lanes lanes, const LoopCall *original,
                              char **data, bint accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef LoopCall call = original[0]
    cdef Loop loop = Loop(product, lanes, call.input_count, False)
    _run_long_sums(sums, loop, &call, data[0], data + 1, accumulate, prefetcher)
