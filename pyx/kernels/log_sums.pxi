# The loop kernel of the log semiring: log(sum(exp(term))), where a term is the sum of the inputs.
#
# Each sum is kept as its largest term and the sum of the terms' weights beside that one, so it is right
# however far apart they are. It costs an exponential for each term.

cdef enum:
    LOG_TERMS = 64  # that are found, and then weighed
    LOG_ITEMS = MAX_MR * MAX_NR  # whose logarithms are taken together, which hides their latency


cdef void weigh_terms(real *peak, real *weights, const real *terms, int count, const real *largest,
                      bint is_first) noexcept nogil:
    """Add terms to a sum. `largest` is the largest of them."""
    cdef real highest = largest[0], total = constant(highest, 0)
    cdef int at
    if not is_first:
        add(&highest, peak[0], MAX_PLUS)
        total = weights[0] * weight(peak[0], highest)
    for at in range(0, count - 1, 2):  # two at a time, since the core would not overlap them
        total = total + (weight(terms[at], highest) + weight(terms[at + 1], highest))
    if count % 2:
        total = total + weight(terms[count - 1], highest)
    peak[0], weights[0] = highest, total


cdef inline void total_lanes(real *value, Product kind) noexcept nogil:
    """Into every lane."""
    cdef int level, size = element_size(value, False)
    for level in range(4):
        if size << level < VECTOR_BYTES:
            _fold(value, value[0], size << level, kind)


cdef inline void _sum_item(real *peak, real *weights, real *terms, Loop loop, const LoopCall *call,
                           char **inputs, const Item *item) noexcept nogil:
    cdef int at, first = 0, count, whole, total = call.sum.whole + call.sum.tails
    cdef real highest
    while first < total:
        count = min(total - first, LOG_TERMS)
        whole = min(call.sum.whole - first, count)
        if loop.lanes == BATCH_LANES and item.bytes < VECTOR_BYTES:
            whole = 0
        clear(&highest, MAX_PLUS)
        for at in range(whole):
            find_term(&terms[at], loop, call, inputs, item, call.terms + (first + at) * loop.inputs, False)
            add(&highest, terms[at], MAX_PLUS)
        for at in range(max(whole, 0), 0 if loop.lanes == NO_LANES else count):
            find_term(&terms[at], loop, call, inputs, item, call.terms + (first + at) * loop.inputs, True)
            add(&highest, terms[at], MAX_PLUS)
        if loop.lanes == K_LANES:
            total_lanes(&highest, MAX_PLUS)
        weigh_terms(peak, weights, terms, count, &highest, first == 0)
        first += count
    if loop.lanes == K_LANES:
        total_lanes(weights, REAL)


cdef void add_logs_of(real *values, const real *others, int count) noexcept nogil:
    """In two loops, since the core cannot overlap the turns of a longer one."""
    cdef real weights[LOG_ITEMS]
    cdef int at
    for at in range(count):
        weights[at] = pick(values[at], others[at], True)
        add(&values[at], others[at], MAX_PLUS)
        weights[at] = constant(values[at], 1) + weight(weights[at], values[at])
    for at in range(count):
        values[at] = log_of_sum(values[at], weights[at])


cdef void _take_logs(real *peaks, const real *weights, const real *old, int count) noexcept nogil:
    cdef int at
    for at in range(count):
        peaks[at] = log_of_sum(peaks[at], weights[at])
    if old:
        add_logs_of(peaks, old, count)


cdef inline void run_log_loop(real *terms, Loop loop, const LoopCall *original, char **data, bint accumulate,
                              Prefetcher *prefetcher) noexcept nogil:
    """Unless the items lie along the lanes, each has one lane of `peaks`, `weights` and `old`."""
    cdef LoopCall call = original[0]
    cdef real peaks[LOG_ITEMS]
    cdef real weights[LOG_ITEMS]
    cdef real old[LOG_ITEMS]
    cdef real peak, total
    cdef const Item *item
    cdef int at, first = 0, count, vectors
    cdef size_t size = sizeof(real) if loop.lanes == BATCH_LANES else element_size(terms, False)
    while first < call.item_count:
        count = min(call.item_count - first, LOG_ITEMS)
        vectors = (count * size - 1) // sizeof(real) + 1
        fill(&total, 1)  # for the lanes that no item has
        peaks[vectors - 1] = weights[vectors - 1] = old[vectors - 1] = total
        for at in range(count):
            item = item_at(call.items, first + at, loop.inputs)
            _sum_item(&peak, &total, terms, loop, &call, data + 1, item)
            memcpy(<char *>peaks + at * size, &peak, size)
            memcpy(<char *>weights + at * size, &total, size)
            if accumulate and loop.lanes == BATCH_LANES:
                load(&old[at], data[0] + item.output, True, item.bytes)
            elif accumulate:
                memcpy(<char *>old + at * size, data[0] + item.output, size)
            report_work(prefetcher, call.head.work)
        _take_logs(&peaks[0], &weights[0], &old[0] if accumulate else NULL, vectors)
        for at in range(count):
            item = item_at(call.items, first + at, loop.inputs)
            if loop.lanes == BATCH_LANES:
                write_vector(data[0] + item.output, peaks[at], REAL, True, item.bytes, False)
            else:
                memcpy(data[0] + item.output, <char *>peaks + at * size, size)
        first += count


cdef inline void add_logs(real *value, char *values, const char *others, int64_t size) noexcept nogil:
    """The semiring's `axpby`."""
    cdef real other
    cdef int64_t at = 0
    cdef int count
    while at < size:
        count = min(size - at, <int64_t>sizeof(real))
        _load_scaled(value, values + at, NULL, REAL, True, count)
        _load_scaled(&other, others + at, NULL, REAL, True, count)
        add_logs_of(value, &other, 1)
        if real is long_double:
            write_element(values + at, value[0], REAL, False)
        else:
            write_vector(values + at, value[0], REAL, True, count, False)
        at += count
