# BLAS: large products of plain matrices, through the inner loop of NumPy's matmul. It wins where it has wider
# hardware than our kernels use, such as SVE or Apple's matrix unit.
#
# Calls take turns, because some OpenBLAS releases give wrong answers when threaded products overlap. BLAS is
# not used where our threads or memory are limited, since the limit cannot reach it.

cdef enum:
    SHORTEST_SIDE = 256  # below this, BLAS's own packing and threads cost more than they gain
    LONGEST_SUM = 1 << 16  # BLAS adds its blocks one after another, where we would cascade
    BLAS_BYTES = 32 << 20  # the size of OpenBLAS's buffer

ctypedef void (*matmul_fn)(char **arrays, const cnp.npy_intp *extents, const cnp.npy_intp *strides,
                           void *) noexcept nogil


cdef struct BlasCall:
    Call head
    matmul_fn matmul
    int a
    cnp.npy_intp extents[4]  # batch, M, K, N
    cnp.npy_intp strides[9]  # along the batch for each matrix, then both axes of A, B and the output


cdef matmul_fn matmuls[TYPE_COUNT]
cdef platform.pthread_mutex_t turn


cdef bint _is_plain_matrix(const Problem *problem, const Array *matrix) noexcept:
    if matrix.converts or matrix.conjugated or matrix.constant or matrix.rank != 2:
        return False
    cdef int64_t inner = matrix.strides[matrix.order[0]], outer = matrix.strides[matrix.order[1]]
    return (
        inner == matrix.size and outer % inner == 0
        and problem.extents[matrix.order[0]] <= outer // inner <= INT_MAX
    )


cdef void _propose_blas(Candidates *candidates, const Strategy *blank) noexcept:
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy
    cdef int at
    if (
        problem.rank != 3 or problem.operand_count != 3 or problem.update != WRITE
        or problem.scratch_limit < BLAS_BYTES or problem.semiring != PLUS_TIMES
    ):
        return
    for at in range(3):
        if problem.extents[at] < SHORTEST_SIDE or not _is_plain_matrix(problem, &problem.operands[at]):
            return
    start_product(&strategy, blank, N_LANES,
                  1 if has(problem.operands[1].axes, problem.operands[0].order[1]) else 2)
    if problem.threads < max(problem.cores, 2) or not matmuls[problem.arithmetic.accumulator]:
        return
    if (
        strategy.roles[<int>M] and strategy.roles[<int>N]
        and volume(problem.extents, strategy.roles[<int>K]) <= LONGEST_SUM
    ):
        strategy.lanes, strategy.mr, strategy.nr, strategy.lane_count = NO_LANES, 1, 1, 1
        offer(candidates, &strategy)


cdef double _count_blas(Events *events, const Strategy *strategy, Sizes *sizes, double blocks) noexcept:
    """It packs both inputs in each call, and its workers may have to be woken."""
    cdef const Array *output = strategy.problem.operands
    cdef double m = sizes.entries[<int>M], n = sizes.entries[<int>N], k = sizes.entries[<int>K]
    cdef double cycles = m * n * k * output.size * (1 + is_complex(output.seen)) * machine.cpu.blas_byte
    events.multiply_add += blocks * cycles / machine.cpu.prices.events.multiply_add
    events.vector += blocks * (m + n) * k * output.size / VECTOR_BYTES
    events.fork_join += blocks * 10
    return 0


cdef void _run_blas(const Call *head, char **data, bint _accumulate, Prefetcher *_prefetcher) noexcept nogil:
    cdef const BlasCall *call = <const BlasCall *>head
    cdef char *arrays[3]
    arrays[0], arrays[1], arrays[2] = data[call.a], data[3 - call.a], data[0]
    _take_turn()
    call.matmul(arrays, call.extents, call.strides, NULL)
    _end_turn()


cdef const Call *_build_blas(Arena arena, const Strategy *strategy, const Schedule *_schedule,
                             const int64_t *box,
                             const View *views) except NULL:
    cdef BlasCall *call = <BlasCall *>allocate(arena, sizeof(BlasCall))
    cdef int m = lowest(strategy.roles[<int>M]), n = lowest(strategy.roles[<int>N]), k = 3 - m - n
    cdef const int64_t *a = views[strategy.a].strides
    cdef const int64_t *b = views[3 - strategy.a].strides
    call.head = Call(_run_blas, NULL, 0, 0)
    call.matmul, call.a = matmuls[strategy.problem.arithmetic.accumulator], strategy.a
    call.extents[:] = [1, box[m], box[k], box[n]]
    call.strides[:] = [0, 0, 0, a[m], a[k], b[k], b[n], views[0].strides[m], views[0].strides[n]]
    return &call.head


cdef int _find_matmuls(matmul) except -1:
    # Python's `types`, since not every NumPy declares the C field of that name to Cython.
    for code, type_ in [("f", FLOAT32), ("d", FLOAT64), ("F", COMPLEX64), ("D", COMPLEX128)]:
        loop = matmul.types.index(f"{code}{code}->{code}")
        matmuls[<int>type_] = <matmul_fn><void *>(<cnp.ufunc>matmul).functions[<int>loop]
    return 0


cdef void _take_turn() noexcept nogil:
    platform.pthread_mutex_lock(&turn)


cdef void _end_turn() noexcept nogil:
    platform.pthread_mutex_unlock(&turn)


cdef void _reset_turn() noexcept nogil:
    platform.pthread_mutex_init(&turn, NULL)


_find_matmuls(np.matmul)
_reset_turn()
# OpenBLAS stops its threads before a fork and at exit, and hangs if a product is running then. Our handlers
# were registered after its own, so they run first.
platform.pthread_atfork(_take_turn, _end_turn, _reset_turn)
atexit(_take_turn)
register(Family("BLAS", _propose_blas, _count_blas, NULL, _build_blas, False, True))
