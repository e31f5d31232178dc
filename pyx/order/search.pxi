# The search: rounds of trials, each round longer than the last, until it has cost a share of the run that it
# now predicts.
#
# No one way to start suits every network, so they take turns, while the best trees are annealed again. Work
# is counted, in cycles of one core, and each trial has its own seed, so threads change nothing but the wait.

cdef enum:
    KEPT = 3  # plans, each from a start of its own
    MOST_TRIALS = 8  # in a round
    AGREEMENT = 3  # starts that end at the same best cost, which is then likely the least


cdef double LEAST_WORK = 1e5  # worth spending on any call, as its plan may run often
cdef double MOST_WORK = 3e10  # at an effort of 1: ten seconds of one core


cdef struct Search:
    const Network *network
    const Graph *graph
    Watch *watch
    Worker workers[MOST_TRIALS]
    int worker_count
    Plan kept[KEPT]  # best first
    Trial trials[MOST_TRIALS]
    double size_limit
    double peak_limit
    double most_cycles  # that a plan may cost to be of use
    double work
    double work_at_gain  # when the best plan last got clearly better
    int agreeing
    int turn
    uint64_t random


cdef int _add_worker(Arena arena, Search *search) except -1:
    cdef Worker *worker = &search.workers[search.worker_count]
    new_worker(arena, worker, search.network, search.graph, search.watch, search.worker_count)
    worker.fitter.slicer.size_limit, worker.fitter.slicer.peak_limit = search.size_limit, search.peak_limit
    search.worker_count += 1
    return 0


cdef int _prepare_rounds(Arena arena, Search *search, const Schedule *first, double work) except -1:
    """Add the workers that this much work can use, with annealers sized after a first plan."""
    cdef double widest_bits = log2(max(first.figures.largest, 1)) + first.slice_bits
    cdef int index, wanted = 1 if work < 4e5 else 2 if work < 5e4 * graph_size(search.graph) else MOST_TRIALS
    if graph_size(search.graph) > 1e5:  # it gets few rounds, and each worker takes tens of megabytes
        wanted = 2
    while search.worker_count < min(wanted, search.network.threads):
        _add_worker(arena, search)
    for index in range(search.worker_count):
        new_annealer(arena, &search.workers[index].fitter.annealer, search.network, search.graph, widest_bits)
    return 0


cdef int _new_search(Arena arena, Search *search, const Network *network, const Graph *graph, Watch *watch,
                     double size_limit, double peak_limit) except -1:
    cdef bint limited = min(size_limit, peak_limit) < INFINITY
    cdef int index
    search.network, search.graph, search.watch = network, graph, watch
    search.size_limit, search.peak_limit, search.most_cycles = size_limit, peak_limit, INFINITY
    search.worker_count = search.agreeing = search.turn = 0
    search.work, search.work_at_gain, search.random = 0, 0, 0
    for index in range(MOST_TRIALS):
        new_plan(arena, &search.trials[index].plan, graph, limited)
    for index in range(KEPT):
        new_plan(arena, &search.kept[index], graph, limited)
    return _add_worker(arena, search)


cdef double _work_left(const Search *search) noexcept nogil:
    """Twice the search gains about a tenth of the run, so it pays up to about a seventh of the run."""
    cdef const Network *network = search.network
    cdef const Plan *best = &search.kept[0]
    cdef int count = search.graph.tensor_count
    cdef double cycles = min(best.cycles, search.most_cycles)
    cdef double run = cycles + (network.tensor_count - count) * network.step_cycles
    cdef double avoidable = cycles - (count - 1) * network.step_cycles  # no tree spares a start
    cdef double allowed = min(run / 7, avoidable / 2) + LEAST_WORK
    cdef double most = min(2e4 * pow(count, 3), MOST_WORK)  # few tensors have few trees
    if best.cycles == INFINITY or best.cycles > 2 * search.most_cycles:
        return 0
    # The searches under the limit and under the goal come later, and need their share of the time.
    if search.most_cycles < INFINITY or best.largest > min(network.size_limit, network.memory_limit):
        most = min(most, MOST_WORK / 4)
    if search.agreeing >= AGREEMENT:
        most = min(most, 4 * search.work_at_gain)
    allowed = min(allowed, max(0.4 * allowed, 4 * search.work_at_gain))  # a search that stalls gets less
    return network.effort * min(allowed, most) - search.work


cdef void _record_trial(Search *search, Trial *trial, int place) noexcept nogil:
    """Keep its plan if it beats the one at this place."""
    cdef double best = search.kept[0].cycles
    cdef Plan *plan = &trial.plan
    search.work += trial.work
    if plan.cycles < best * 0.9999:
        search.agreeing = 0
    if plan.cycles < best * 0.98:
        search.work_at_gain = search.work
    if plan.method == RESUME:
        plan.method = search.kept[place].method
    else:
        search.agreeing += plan.cycles <= best * 1.0001
    if plan.cycles < search.kept[place].cycles:
        plan[0], search.kept[place] = search.kept[place], plan[0]
        while place and search.kept[place].cycles < search.kept[place - 1].cycles:
            search.kept[place - 1], search.kept[place] = search.kept[place], search.kept[place - 1]
            place -= 1


cdef void _trial_task(void *context, int64_t index, int worker) noexcept nogil:
    cdef Search *search = <Search *>context
    run_trial(&search.trials[index], &search.workers[worker])


cdef void _run_round(Search *search, const int *methods, int count, double work) noexcept nogil:
    """Trials that resume come first: each takes up the kept plan of its own index."""
    cdef int index
    cdef Trial *trial
    for index in range(count):
        trial = &search.trials[index]
        trial.plan.method, trial.seed, trial.work = methods[index], random_bits(&search.random), work
        trial.most_cycles = 4 * min(search.kept[0].cycles, search.most_cycles)
        if methods[index] == RESUME:
            trial.parent = &search.kept[index]
        else:
            trial.parent = &search.kept[0] if search.kept[0].cycles < INFINITY else NULL
    run_tasks(_trial_task, search, count, min(search.worker_count, count) if work > 2e5 else 1, work,
              search.watch)
    for index in range(count):
        _record_trial(search, &search.trials[index], index if methods[index] == RESUME else KEPT - 1)


cdef int _next_method(Search *search, double work) noexcept nogil:
    """Dissection is best most often. Every third turn goes to the method of the best plan so far."""
    cdef int[8] rota = [DISSECT, DISSECT, MIN_DEGREE, SWEEP, DISSECT, GREEDY, DISSECT, MIN_FILL]
    cdef int turn = search.turn
    cdef int method = search.kept[0].method if turn % 3 == 2 else rota[(turn - turn // 3) % 8]
    search.turn += 1
    return MIN_DEGREE if method == DISSECT and 2 * work < dissection_work(search.graph) else method


cdef inline bint _beyond_hope(const Search *search) noexcept nogil:
    """Whether the best plan is too large even to anneal. Only another kind of start could save it."""
    return search.kept[0].cycles > exp2(LISTED_BITS)


cdef void _run_rounds(Search *search) noexcept nogil:
    cdef double left, work, before, total = 3000 * graph_size(search.graph)
    cdef int methods[MOST_TRIALS]
    cdef int count, index, number = 0
    # Elimination suits networks whose labels have many holders, and a sweep the others.
    cdef int second_start = MIN_DEGREE if search.graph.pin_count > 5 * search.graph.label_count else SWEEP
    while not should_stop(search.watch, 0):
        left, before = _work_left(search), search.work
        if left < max(0.15 * search.work, 400 * graph_size(search.graph)):
            return
        count = 2 if number < 3 else 4 if number < 7 else MOST_TRIALS
        work = (left if left < 1.5 * total else total) / count
        for index in range(count):
            if number == 0:
                methods[index] = second_start if index else RESUME
            elif number > 1 and index < min(count // 2, KEPT) and search.kept[index].cycles < INFINITY:
                methods[index] = RESUME
            else:
                methods[index] = _next_method(search, work)
        _run_round(search, methods, count, work)
        total = max(1.7 * total, 3 * dissection_work(search.graph), search.work - before)
        number += 1
        if number > 1 and _beyond_hope(search):
            return


cdef bint _solve_whole(Search *search) noexcept nogil:
    """Find the best of all trees, if the run repays that."""
    cdef Annealer *annealer = &search.workers[0].fitter.annealer
    cdef int count = search.graph.tensor_count
    if count > MOST_EXACT or exact_work(count) > _work_left(search):
        return False
    if not load_tree(annealer, search.graph, search.kept[0].merges, INFINITY, 0):
        return False
    solve_subtree(annealer, 2 * count - 2, count)
    store_tree(annealer, search.kept[0].merges)
    search.work += annealer.work
    return True


cdef const Merge *_search_freely(Arena arena, const Network *network, const Graph *graph, Watch *watch,
                                 double *work) except NULL:
    cdef Search search
    cdef int first_method = MIN_FILL
    _new_search(arena, &search, network, graph, watch, INFINITY, INFINITY)
    cdef PyThreadState *state = release_gil(graph_size(graph) > 100)
    _run_round(&search, &first_method, 1, 0)
    take_gil(state, watch)
    work[0] += search.work
    search.work = 0  # some tree was needed in any case
    if graph.tensor_count > 2 and _work_left(&search) > 0:
        _prepare_rounds(arena, &search, &search.workers[0].fitter.slicer.schedule, _work_left(&search))
        state = release_gil(_work_left(&search) > 2e5)
        if not _solve_whole(&search):
            _run_rounds(&search)
        take_gil(state, watch)
    work[0] += search.work
    return search.kept[0].merges


cdef inline double _negligible_size(const Network *network) noexcept:
    """A merge of tensors this small spends a quarter of its start on traffic, and as much on products."""
    cdef double cycles = network.step_cycles / 4
    return min(cycles / (4 * network.element_cycles), pow(cycles / network.multiply_cycles, 2.0 / 3))


cdef int search_tree(Tree *tree, const Network *network, const Graph *graph, Watch *watch) except -1:
    """Whatever the limits: absorb the small tensors that add nothing, and search over the rest."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef Forest forest
    cdef Graph core
    cdef Merge *merges = tree.merges
    cdef int at
    cdef int *numbers = _ints(arena, 2 * graph.tensor_count)  # in the network, of the core's tensors
    new_forest(arena, &forest, graph)
    new_graph(arena, &core, graph.tensor_count, graph.label_count, graph.pin_count)
    cdef PyThreadState *state = release_gil(graph_size(graph) > 500)
    plant(&forest, graph, merges, 0)
    absorb(&forest, _negligible_size(network))
    read_forest(&core, numbers, &forest)
    take_gil(state, watch)
    if core.tensor_count == 1:
        return 0
    cdef const Merge *found = _search_freely(arena, network, &core, watch, &tree.search_cycles)
    merges += forest.tensor_count - graph.tensor_count
    for at in range(core.tensor_count - 1):
        merges[at] = Merge(numbers[found[at].left], numbers[found[at].right])
        numbers[core.tensor_count + at] = forest.tensor_count + at
    return 0


cdef bint search_within_limits(Tree *tree, Fitter *fitter, double peak_limit, double most_cycles) except -1:
    """Go on from the fitter's plan, and leave it the best. False if none is of use."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef Slicer *slicer = &fitter.slicer
    cdef const Network *network = slicer.schedule.network
    cdef const Graph *graph = slicer.schedule.graph
    cdef Search search
    cdef int[2] methods = [RESUME, DISSECT]
    if network.size_limit < 1 or peak_limit < min(graph.tensor_count - 2, 2):
        return False
    _new_search(arena, &search, network, graph, fitter.watch, network.size_limit, peak_limit)
    _prepare_rounds(arena, &search, &slicer.schedule, min(slicer.schedule.core_cycles, MOST_WORK))
    search.most_cycles = most_cycles
    cdef Plan *best = &search.kept[0]
    copy_merges(best.merges, fitter.merges, graph)
    memcpy(best.chunks, slicer.chunks, graph.label_count * sizeof(int64_t))
    cdef PyThreadState *state = release_gil(True)
    cdef double work = min(2 * dissection_work(graph), slicer.schedule.core_cycles / 16, MOST_WORK / 16)
    _run_round(&search, methods, 1 + (work > dissection_work(graph)), work)
    if not _beyond_hope(&search):
        _run_rounds(&search)
    tree.search_cycles += search.work
    cdef bint found = best.cycles < INFINITY and best.cycles <= most_cycles
    if found:
        set_chunks(fitter, best)
        adopt(fitter, best.merges)
    take_gil(state, fitter.watch)
    return found
