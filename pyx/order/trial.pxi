# One trial of the search: start a tree in one of five ways, or take up a good one, then improve and fit it.

cdef enum:  # how a trial starts
    MIN_FILL
    MIN_DEGREE
    SWEEP
    DISSECT
    GREEDY
    RESUME


cdef struct Plan:
    int method  # that started it
    double cycles  # on one core; INFINITY if it misses the limits
    double largest
    Merge *merges
    int64_t *chunks  # per label; NULL in a search without limits


cdef struct Trial:
    Plan plan  # its result
    const Plan *parent  # whose chunks it starts from, and if it resumes whose tree; may be NULL
    uint64_t seed
    double work  # allowed, then done
    double most_cycles  # past which a plan is not worth slicing further


cdef struct Worker:
    Fitter fitter
    Forest forest
    Dissector dissector


cdef int new_plan(Arena arena, Plan *plan, const Graph *graph, bint limited) except -1:
    plan.method, plan.cycles, plan.merges = MIN_FILL, INFINITY, _merges(arena, graph.tensor_count)
    plan.chunks = <int64_t *>allocate(arena, graph.label_count * sizeof(int64_t)) if limited else NULL
    return 0


cdef int new_worker(Arena arena, Worker *worker, const Network *network, const Graph *graph, Watch *watch,
                    int index) except -1:
    """Without its annealer."""
    new_fitter(arena, &worker.fitter, network, graph, watch, index)
    new_forest(arena, &worker.forest, graph)
    return new_dissector(arena, &worker.dissector, &worker.fitter.chunked, watch, index)


cdef inline double dissection_work(const Graph *graph) noexcept nogil:
    return 300 * graph_size(graph) * log2(graph.tensor_count)


cdef bint _merge_upwards(Worker *worker, int method) noexcept nogil:
    """False if the tensors grew too large to go on."""
    cdef Fitter *fitter = &worker.fitter
    cdef Forest *forest = &worker.forest
    cdef GreedyScore rule
    rule.credit, rule.noise = random_fraction(&fitter.random), random_between(&fitter.random, 0.01, 0.3)
    plant(forest, &fitter.chunked, fitter.merges, random_bits(&fitter.random))
    cdef double credit = random_between(&fitter.random, 0.8, 1.1) if method == MIN_FILL else 0
    cdef bint finished = method == GREEDY or eliminate_labels(forest, credit)
    finished = finished and merge_greedily(forest, &rule)
    fitter.slicer.work += VISIT_CYCLES * forest.visits
    return finished


cdef void _cut_downwards(Worker *worker, int method, double work) noexcept nogil:
    cdef Fitter *fitter = &worker.fitter
    cdef Dissector *dissector = &worker.dissector
    start_dissector(dissector, fitter.merges, random_bits(&fitter.random))
    dissector.cutter.heaviest = random_between(&fitter.random, 0.55, 0.7)
    dissector.repeats = <int>min(1 + 2 * work / dissection_work(&fitter.chunked), 8)
    if method == DISSECT:
        dissector.outer_weight = random_between(&fitter.random, 0.3, 0.8)
        dissector.outer_price = random_between(&fitter.random, 0.2, 0.8)
        dissect(dissector, dissector.tensors, fitter.chunked.tensor_count, 0)
    else:
        sweep(dissector, exp2(random_between(&fitter.random, 0, 4)))
    fitter.slicer.work += VISIT_CYCLES * dissector.cutter.visits


cdef void _start_tree(Worker *worker, int method, double work, Merge *best) noexcept nogil:
    """Adopt the best of as many starts as the work allows, and at least one."""
    cdef Fitter *fitter = &worker.fitter
    cdef double least = INFINITY
    cdef int attempts
    for attempts in range(1, 33):
        if method == SWEEP or method == DISSECT or not _merge_upwards(worker, method):
            _cut_downwards(worker, method, work)
        evaluate_tree(fitter)
        if outlook(&fitter.slicer) < least:
            least = outlook(&fitter.slicer)
            copy_merges(best, fitter.merges, &fitter.chunked)
        if fitter.slicer.work * (attempts + 1) > work * attempts or should_stop(fitter.watch, fitter.worker):
            break
    if outlook(&fitter.slicer) > least:
        adopt(fitter, best)


cdef void set_chunks(Fitter *fitter, const Plan *plan) noexcept nogil:
    cdef int label
    unslice(&fitter.slicer)
    if plan and plan.chunks:
        for label in range(fitter.chunked.label_count):
            if plan.chunks[label] != fitter.slicer.chunks[label]:
                set_chunk(&fitter.slicer, label, plan.chunks[label])


cdef void run_trial(Trial *trial, Worker *worker) noexcept nogil:
    cdef Fitter *fitter = &worker.fitter
    cdef Slicer *slicer = &fitter.slicer
    cdef Plan *plan = &trial.plan
    cdef double size_goal = INFINITY
    fitter.random, slicer.work = trial.seed, 0
    set_chunks(fitter, trial.parent)
    if plan.chunks:
        free_labels(fitter, pow(random_fraction(&fitter.random), 3))
    if plan.method == RESUME:
        adopt(fitter, trial.parent.merges)
    else:
        _start_tree(worker, plan.method, 0.4 * trial.work, plan.merges)
    cdef double work = max(trial.work - slicer.work, 0.3 * trial.work)
    if plan.chunks:
        if random_fraction(&fitter.random) < 0.5:  # a leaner tree may need no more slices
            size_goal = size_that_fits(slicer)
        work /= 2
    tune(fitter, size_goal, work)
    plan.cycles = INFINITY
    if not plan.chunks or fit(fitter, work, trial.most_cycles):
        plan.cycles, plan.largest = plan_cycles(slicer), slicer.schedule.figures.largest
        copy_merges(plan.merges, fitter.merges, &fitter.chunked)
        if plan.chunks:
            memcpy(plan.chunks, slicer.chunks, fitter.chunked.label_count * sizeof(int64_t))
    trial.work = slicer.work
