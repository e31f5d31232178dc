# Fit one tree to the limits on memory: slice it, and anneal it again as the slices change what is large.

cdef double MOST_SLICING_WORK = 1e9  # in one fit; past it labels are taken in ever larger batches


# A tree under work, with its chunks in the slicer.
cdef struct Fitter:
    Slicer slicer
    Annealer annealer
    Graph chunked  # the graph with chunks for extents
    Merge *merges
    Merge *spare
    uint64_t random
    Watch *watch
    int worker


cdef int new_fitter(Arena arena, Fitter *fitter, const Network *network, const Graph *graph, Watch *watch,
                    int worker) except -1:
    """Without its annealer, which only `tune` needs."""
    new_slicer(arena, &fitter.slicer, network, graph)
    fitter.chunked = graph[0]
    fitter.chunked.extents, fitter.chunked.bits = fitter.slicer.chunks, fitter.slicer.chunk_bits
    fitter.merges, fitter.spare = _merges(arena, graph.tensor_count), _merges(arena, graph.tensor_count)
    fitter.watch, fitter.worker = watch, worker
    return 0


cdef inline void copy_merges(Merge *copy, const Merge *merges, const Graph *graph) noexcept nogil:
    memcpy(copy, merges, (graph.tensor_count - 1) * sizeof(Merge))


cdef void evaluate_tree(Fitter *fitter) noexcept nogil:
    set_tree(&fitter.slicer.schedule, fitter.merges)
    evaluate(&fitter.slicer)


cdef void adopt(Fitter *fitter, const Merge *merges) noexcept nogil:
    copy_merges(fitter.merges, merges, &fitter.chunked)
    evaluate_tree(fitter)


cdef inline double overshoot(const Slicer *slicer) noexcept nogil:
    """The factor by which the memory must still shrink; below 1 if there is room."""
    cdef const Tree *figures = &slicer.schedule.figures
    return max(figures.peak / slicer.peak_limit, figures.largest / slicer.size_limit)


cdef inline double size_that_fits(const Slicer *slicer) noexcept nogil:
    """For the largest intermediate, if the peak keeps its proportion to it."""
    return slicer.schedule.figures.largest / overshoot(slicer)


cdef inline double plan_cycles(const Slicer *slicer) noexcept nogil:
    """What plans are compared by: their merges on one core, and their fresh pages.

    A workspace well past the cache is not kept between calls, and costs about two writes to get anew.
    """
    cdef const Network *network = slicer.schedule.network
    cdef double fresh = max(slicer.schedule.figures.peak - 4 * network.cached_elements, 0)
    return slicer.schedule.core_cycles + 4 * network.far_element_cycles * fresh


cdef inline double outlook(const Slicer *slicer) noexcept nogil:
    """The cycles that a plan is likely to cost once it is sliced enough."""
    return plan_cycles(slicer) * sqrt(min(max(overshoot(slicer), 1), 1e20))


cdef void tune(Fitter *fitter, double size_goal, double work) noexcept nogil:
    """Anneal and polish the tree of one slice, with a penalty on sizes over the goal. Keep it if it gains."""
    cdef Annealer *annealer = &fitter.annealer
    cdef double before = outlook(&fitter.slicer)
    if work < 100 * graph_size(&fitter.chunked):
        return
    fitter.slicer.work += 100 * graph_size(&fitter.chunked)
    if not load_tree(annealer, &fitter.chunked, fitter.merges, size_goal, random_bits(&fitter.random)):
        return
    anneal(annealer, 0.75 * work, random_between(&fitter.random, 0.3, 0.7), fitter.watch, fitter.worker)
    polish(annealer, work - annealer.work, fitter.watch, fitter.worker)
    fitter.slicer.work += annealer.work
    fitter.merges, fitter.spare = fitter.spare, fitter.merges
    store_tree(annealer, fitter.merges)
    evaluate_tree(fitter)
    if outlook(&fitter.slicer) > before:
        adopt(fitter, fitter.spare)


cdef bint _descend(Fitter *fitter, double work, double most_cycles) noexcept nogil:
    """Slice until the limits hold, and anneal on the way for this much work. False if it gave up."""
    cdef Slicer *slicer = &fitter.slicer
    cdef double end = slicer.work + MOST_SLICING_WORK, share = work / (2 + log2(max(overshoot(slicer), 1)))
    cdef int batch = 1
    while slicer.excess:
        if slicer.schedule.core_cycles > most_cycles or should_stop(fitter.watch, fitter.worker):
            return False
        if slicer.work > end:
            batch = min(2 * batch, 1 << 24)
        if not slice_further(slicer, batch):
            return False
        if slicer.excess and work > 0:
            tune(fitter, slicer.schedule.figures.largest, share)
            work, end = work - share, end + share
    return True


cdef void _widen(Fitter *fitter) noexcept nogil:
    """Give each label of a plan that fits as few chunks as still fit and save time."""
    cdef Slicer *slicer = &fitter.slicer
    cdef double cycles = slicer.schedule.core_cycles, end = slicer.work + MOST_SLICING_WORK
    cdef int64_t extent, enough, too_few, count
    cdef int label
    for label in range(fitter.chunked.label_count):
        if slicer.slice_bits[label] and slicer.work < end and not should_stop(fitter.watch, fitter.worker):
            extent = label_extent(slicer, label)
            enough, too_few = chunk_count(extent, slicer.chunks[label]), 0
            while enough - too_few > 1 + enough // 32:
                count = too_few + (enough - too_few) // 2
                set_chunk(slicer, label, chunk_count(extent, count))
                evaluate(slicer)
                if slicer.excess or slicer.schedule.core_cycles > cycles * (1 + 1e-9):
                    too_few = count
                else:
                    enough, cycles = count, slicer.schedule.core_cycles
            set_chunk(slicer, label, chunk_count(extent, enough))
    evaluate(slicer)


cdef bint fit(Fitter *fitter, double work, double most_cycles) noexcept nogil:
    """Make an evaluated plan meet the limits. False if it cannot, or costs more than this on the way."""
    if not _descend(fitter, work / 2, most_cycles):
        return False
    tune(fitter, size_that_fits(&fitter.slicer), work / 2)
    if not _descend(fitter, 0, most_cycles):
        return False
    _widen(fitter)
    return True


cdef void free_labels(Fitter *fitter, double share) noexcept nogil:
    """Stop slicing about this share of the labels, chosen at random."""
    cdef int label
    for label in range(fitter.chunked.label_count):
        if fitter.slicer.slice_bits[label] and random_fraction(&fitter.random) < share:
            set_chunk(&fitter.slicer, label, label_extent(&fitter.slicer, label))


cdef void fit_least(Fitter *fitter) noexcept nogil:
    """The plan of least peak, two elements: a chain of merges in a loop over every label."""
    cdef const Graph *graph = &fitter.chunked
    cdef int count = graph.tensor_count, first = 0, last = count - 1, made, tensor, label, done = 0
    # Scalars at either end would leave a merge outside the loop, and its result alive beside it.
    while first < last - 1 and graph.first_pin[first + 1] == 0:
        first += 1
    while last > first + 1 and graph.first_pin[last] == graph.pin_count:
        last -= 1
    made = first
    for tensor in range(count):
        if tensor != first and tensor != last:
            fitter.merges[done] = Merge(made, tensor)
            made, done = count + done, done + 1
    fitter.merges[done] = Merge(made, last)
    for label in graph.pin_labels[:graph.pin_count]:
        set_chunk(&fitter.slicer, label, 1)
    evaluate_tree(fitter)
