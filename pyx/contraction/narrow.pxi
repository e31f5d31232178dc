# What the families for narrow inputs share: the problem restated for their arithmetic, and the range guard.

cdef enum:
    NARROW_ITERATIONS = 1000  # below this, a cast of both inputs costs less than the search for a better way


cdef bint _holds(ElementType wide, ElementType narrow) noexcept:
    """Whether a cast keeps every value."""
    if wide == narrow or narrow == BOOL:
        return True
    if size_of(wide) <= size_of(narrow):
        return False
    return is_inexact(wide) or element(narrow).kind == b"u" or element(wide).kind == element(narrow).kind


cdef inline ElementType _value_type(const Array *array) noexcept:
    """The narrowest type that is known to hold an input's values. Integer sums wrap at 32 bits anyway."""
    cdef bint wraps_alike = is_integer(array.stored) and same_bits(array.via, INT32)
    return array.stored if wraps_alike or _holds(array.via, array.stored) else array.via


cdef inline bint _may_be_read_as(const Problem *problem, int index, ElementType type_) noexcept:
    """Signs do not matter to a result that is no wider than the inputs."""
    cdef ElementType given = _value_type(&problem.operands[index]), result = problem.operands[0].via
    return (
        type_ == problem.arithmetic.accumulator or _holds(type_, given)
        or (same_bits(type_, given) and is_integer(result) and size_of(result) <= size_of(type_))
    )


cdef void _read_as(Array *array, ElementType type_) noexcept:
    array.via = _value_type(array)
    see_as(array, type_)


cdef bint _restate(Problem *narrow, const Problem *problem, const Arithmetic *arithmetic, int a) noexcept:
    """Returns whether the arithmetic can take the inputs. `narrow.operands` is room for them."""
    cdef Array *arrays = narrow.operands
    cdef ElementType b_type = arithmetic.b_input, given = _value_type(&problem.operands[3 - a])
    if arithmetic.may_flip_b and same_bits(given, b_type):
        b_type = given
    if not (_may_be_read_as(problem, a, arithmetic.a_input) and _may_be_read_as(problem, 3 - a, b_type)):
        return False
    narrow[0] = problem[0]
    narrow.arithmetic, narrow.operands = arithmetic, arrays
    memcpy(arrays, problem.operands, 3 * sizeof(Array))
    _read_as(&arrays[a], arithmetic.a_input)
    _read_as(&arrays[3 - a], b_type)
    # Widening pays only for the larger input, and in place.
    return not widens(arithmetic) or (
        not arrays[3 - a].converts
        and volume(problem.extents, arrays[3 - a].axes) >= volume(problem.extents, arrays[a].axes)
    )


cdef void propose_narrow(Candidates *candidates, const Strategy *blank, Lanes lanes,
                         offer_fn finish) noexcept:
    """Call `finish` on a product for each narrow arithmetic and choice of A that suits the inputs."""
    cdef const Problem *problem = blank.problem
    if (
        problem.operand_count != 3 or problem.iterations < NARROW_ITERATIONS or problem.operands[0].size != 4
        or problem.semiring != PLUS_TIMES
        or min(size_of(_value_type(&problem.operands[1])), size_of(_value_type(&problem.operands[2]))) > 2
    ):
        return
    cdef Strategy strategy, restated = blank[0]
    cdef const Arithmetic *arithmetic
    cdef Problem *narrow
    cdef int at, a, before
    for at in range(machine.narrow_count):
        arithmetic = machine.narrow[at]
        if arithmetic.accumulator != problem.arithmetic.accumulator or not arithmetic.tiles[<int>lanes].mr:
            continue
        for a in range(1, 3):
            if candidates.problem_count == MAX_RESTATED:
                return
            restated.problem = narrow = &candidates.problems[candidates.problem_count]
            narrow.operands, before = candidates.arrays[candidates.problem_count], candidates.count
            if _restate(narrow, problem, arithmetic, a) and start_product(&strategy, &restated, lanes, a):
                finish(candidates, &strategy)
                candidates.problem_count += candidates.count > before


# A table of offsets among the fields of its entries.
cdef struct OffsetTable:
    const char *first
    int64_t entry_size
    int count


cdef inline int64_t _offset(OffsetTable table, int at) noexcept:
    return (<const int64_t *>(table.first + at * table.entry_size))[0]


cdef inline void _add_span(Scan *scan, int64_t offset, int64_t size) noexcept:
    cdef Span *last = scan.spans + max(scan.span_count - 1, 0)
    if scan.span_count and last.offset + last.bytes == offset:
        last.bytes += size
    else:
        scan.spans[scan.span_count] = Span(offset, size)
        scan.span_count += 1


cdef int _start_scan(Arena arena, Scan *scan, int spans, OffsetTable starts) except -1:
    cdef int at
    scan.spans, scan.span_count = <Span *>allocate(arena, spans * sizeof(Span)), 0
    scan.starts, scan.start_count = <int64_t *>allocate(arena, starts.count * sizeof(int64_t)), starts.count
    for at in range(starts.count):
        scan.starts[at] = _offset(starts, at)
    return 0


cdef int _scan_tables(Arena arena, Scan *scan, OffsetTable inner, OffsetTable outer, int size, int whole,
                      int tail_size) except -1:
    """`size` bytes at each sum of two offsets, but `tail_size` past the first `whole` of the inner table."""
    cdef int at
    _start_scan(arena, scan, inner.count, outer)
    for at in range(inner.count):
        _add_span(scan, _offset(inner, at), size if at < whole else tail_size)
    return 0


cdef const Call *guard_range(Arena arena, const TileCall *whole, Lanes lanes, const Call *fast,
                             const Call *careful) except NULL:
    """A call that looks at exactly the bytes that the tiles read, and then runs one of the two lists."""
    cdef GuardCall *call = <GuardCall *>allocate(arena, sizeof(GuardCall))
    cdef int at, terms = whole.sum.whole + whole.sum.tails
    cdef OffsetTable rows = OffsetTable(<const char *>&whole.rows.a, sizeof(Row), whole.row_count)
    cdef OffsetTable columns = OffsetTable(<const char *>&whole.columns.b, sizeof(Column), whole.column_count)
    cdef OffsetTable a_terms = OffsetTable(<const char *>&whole.terms.a, sizeof(Term), terms)
    cdef OffsetTable b_terms = OffsetTable(<const char *>&whole.terms.b, sizeof(Term), terms)
    call.head, call.fast, call.careful = Call(machine.kernels.guard_range, NULL, 0, 1), fast, careful
    call.items, call.item_count, call.a_operand = whole.items, whole.item_count, whole.a_operand
    while fast:
        call.head.work += fast.work * fast.reports
        fast = fast.next
    if lanes == K_LANES:
        _scan_tables(arena, &call.a, a_terms, rows, VECTOR_BYTES, whole.sum.whole, whole.sum.tail_bytes)
        _scan_tables(arena, &call.b, b_terms, columns, VECTOR_BYTES, whole.sum.whole, whole.sum.tail_bytes)
        return &call.head
    if rows.count > 1 and _offset(rows, 1) == _offset(rows, 0) + 4:
        rows, a_terms = a_terms, rows
    _scan_tables(arena, &call.a, a_terms, rows, 4, a_terms.count, 0)
    _start_scan(arena, &call.b, columns.count, b_terms)
    for at in range(columns.count):
        _add_span(&call.b, whole.columns[at].b, whole.columns[at].bytes)
    return &call.head
