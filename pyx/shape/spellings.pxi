# The spellings of a shape: what each program prints round its list of extents.
#
# Recursive descent, one function per spelling, chosen by the first character or word. A spelling accounts for
# the whole text. Anything longer is read only if it names its shape, which `fields.pxi` looks for.

# Dtypes are known by name, since `x[3]` is no shape and the N of `tensor<2xN>` is no element type.
cdef const char *SIZED_DTYPES = "f bf tf i si ui s u b c float bfloat int uint complex"  # then a width
cdef const char *OTHER_DTYPES = "float double half string bool int complex index pred token"
cdef const char *ONNX_DTYPES = (
    "float double string bool float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
)
cdef const char *TORCHSCRIPT_DTYPES = (
    "Float Double Half BFloat16 Long Int Short Char Byte Bool ComplexFloat ComplexDouble QInt8 QUInt8 QInt32"
)


cdef inline bint read_whole_spelling(Scanner *scanner) noexcept nogil:
    if not read_spelling(scanner, False):
        return False
    if upcoming(scanner) == END or only_padding_is_left(scanner):
        return True
    if is_closer(peek(scanner)):
        return fail_unclosed(scanner)
    accept(scanner, c",")
    skip_blanks(scanner)
    return fail_second_shape(scanner, scanner.at)


cdef inline bint read_spelling(Scanner *scanner, bint is_field) noexcept nogil:
    """In a field of a record, a comma ends the field, so extents need brackets."""
    cdef bint is_read = descend(scanner) and _choose_spelling(scanner, is_field)
    scanner.depth -= 1
    return is_read


cdef bint _choose_spelling(Scanner *scanner, bint is_field) noexcept nogil:
    cdef int character = upcoming(scanner)
    if character == c"(":
        return read_bracketed(scanner) if is_field or _encloses_shape(scanner) else read_bare(scanner)
    if character == c"[":
        return _read_square_brackets(scanner)
    if character == c"{":
        return read_bracketed(scanner)
    if character == c"<":
        return _read_angle_brackets(scanner)
    if character == c"%" and _skip_onnx_name(scanner):
        return _read_onnx_printable(scanner)
    cdef size_t start = scanner.at
    if not is_field and is_digit(character):
        return _read_julia(scanner) if _is_julia_header(scanner) else read_bare(scanner)
    if not is_field and _skip_label(scanner):
        return _read_labelled(scanner, start)
    if is_quote(character):
        return _read_quoted(scanner, is_field)
    if is_letter(character) or character in b"!~":
        return _read_named(scanner, is_field)
    return _read_list(scanner, is_field)


cdef bint _read_list(Scanner *scanner, bint is_field) noexcept nogil:
    return read_bracketed(scanner) if is_field else read_bare(scanner)


cdef bint _mark_unknown_rank(Scanner *scanner) noexcept nogil:
    scanner.is_rank_unknown = True
    return True


# Labels

cdef bint _skip_label(Scanner *scanner) noexcept nogil:
    """`shape=`, `'shape':`, `Output shape:`, `--optShapes=`, `input:0:` or `%arg0:`, if one is next."""
    cdef size_t start = scanner.at
    cdef int word_count = 0
    if not (accept_text(scanner, "--") or accept(scanner, c"%") or accept(scanner, c"/")):
        if not (starts_name(peek(scanner)) or is_quote(peek(scanner))):
            return False
    cdef Word name = read_name(scanner)
    while peek(scanner) in b"/-" or _is_word_next_in_line(scanner) or accept_text(scanner, "::"):
        if peek(scanner) in b"/-":
            advance(scanner)
        else:
            word_count += scanner.text[scanner.at - 1] != c":"
        name = read_word(scanner)
    cdef bint names_a_shape = is_one_of(name, "*shape *Shape *shapes *Shapes *SHAPE dims")
    # In a pattern, `batch dims=3` has two axes.
    cdef bint may_be_phrase = names_a_shape and not (scanner.is_pattern and peek(scanner) == c"=")
    if peek(scanner) not in b":=" or word_count and not may_be_phrase or is_one_of(name, "unknown_rank"):
        scanner.at = start
        return False
    scanner.at += 1
    scanner.is_labelled_shape |= names_a_shape
    cdef size_t end = scanner.at
    while is_digit(byte_at(scanner, end)):
        end += 1
    if not names_a_shape and end > scanner.at and byte_at(scanner, end) == c":":  # TensorFlow's `input:0`
        scanner.at = end + 1
    return True


cdef bint _is_word_next_in_line(Scanner *scanner) noexcept nogil:
    return not skip_blanks(scanner) & PASSED_NEWLINE and is_letter(peek(scanner))


cdef bint _read_labelled(Scanner *scanner, size_t label_start) noexcept nogil:
    cdef bint names_an_axis = scanner.is_pattern and scanner.text[scanner.at - 1] == c"="
    cdef bint is_number = is_digit(upcoming(scanner)) or peek(scanner) in b"+-"
    if not read_spelling(scanner, False):
        return False
    # `input:0` is a tensor's name to TensorFlow, and `ndim=3` is no shape either.
    if is_number and scanner.shape.ndim == 1 and not has_symbols(scanner):
        if not (scanner.is_labelled_shape or names_an_axis):
            return fail(scanner, label_start, "a name with one number may not be a shape: put it in brackets")
    return True


# Spellings that start with a bracket, a quote or a number

cdef inline bint _encloses_shape(Scanner *scanner) noexcept nogil:
    """Whether this parenthesis opens the list, and not its first item, as in `(n + 1)//2` and `(h w) c`."""
    cdef size_t start = scanner.at
    scanner.at += 1
    cdef int separator = find_syntax(scanner, c")").separator
    cdef bint found = separator != c" " or not _is_first_item(scanner, start)
    scanner.at = start
    return found


cdef bint _is_first_item(Scanner *scanner, size_t opening) noexcept nogil:
    cdef bint is_group = read_word(scanner).length and skip_blanks(scanner) and read_word(scanner).length
    scanner.at = opening
    if not skip_parentheses(scanner):
        return False
    if only_padding_is_left(scanner):
        return is_group and scanner.is_pattern
    return not is_closer(upcoming(scanner)) and (peek(scanner) != c"(" or scanner.is_pattern)


cdef bint _read_square_brackets(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    if not scanner.is_pattern and accept_text(scanner, "[...]"):  # OpenVINO
        return _mark_unknown_rank(scanner)
    scanner.at += 1
    cdef size_t inside = scanner.at
    # Keras lists the one shape of an input layer: `[(None, 28, 28)]`.
    if accept(scanner, c"(") and (upcoming(scanner) == c")" or find_syntax(scanner, c")").separator != c" "):
        scanner.at = inside
        return read_bracketed(scanner) and expect(scanner, c"]")
    scanner.at = start
    return read_bracketed(scanner)


cdef bint _read_angle_brackets(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    if accept_text(scanner, "<unknown>"):  # TensorFlow
        return _mark_unknown_rank(scanner)
    if looking_at(scanner, "<="):
        return fail_unexpected(scanner)
    scanner.at += 1
    if not accept_word(scanner, "*NDArray"):
        return fail_no_field(scanner, start)
    # MXNet's `<NDArray 2x3 @cpu(0)>`
    cdef ListSyntax syntax = ListSyntax(c"x", c"@")
    return read_items(scanner, syntax) and expect(scanner, c"@") and skip_through(scanner, c">")


cdef bint _read_quoted(Scanner *scanner, bint is_field) noexcept nogil:
    """A shape in quotes, or else a row whose first cell is."""
    cdef size_t start = scanner.at, length = scanner.length
    cdef Word inside = read_name(scanner)
    cdef size_t end = scanner.at
    if end == start:
        return fail(scanner, length, "the text ends before a bracket or quote is closed")
    if not (is_field or only_padding_is_left(scanner)):
        scanner.at = start
        return read_bare(scanner)
    scanner.at = <const unsigned char *>inside.text - scanner.text
    scanner.length = scanner.at + inside.length
    cdef bint is_one_name = _is_phrase(scanner) and not scanner.is_pattern
    cdef bint is_read = is_one_name or read_text(scanner)
    scanner.at, scanner.length = end, length
    if is_one_name:
        scanner.has_name = True
        fail_symbolic(scanner, start)
        return add_symbol(scanner, start)
    return is_read


cdef bint _is_phrase(Scanner *scanner) noexcept nogil:
    """Whether what is left is several words, such as ONNX's `batch size`."""
    cdef size_t start = scanner.at
    cdef int count = 0
    cdef bint starts_with_name = starts_name(upcoming(scanner)) and not _is_unknown_next(scanner)
    while read_word(scanner).length:
        count += 1
    cdef bint found = starts_with_name and count > 1 and peek(scanner) == END
    scanner.at = start
    return found


cdef bint _is_julia_header(Scanner *scanner) noexcept nogil:
    """`2×3 Matrix{Float64}`, `3-element Vector{Int64}` or `0-dimensional Array{Float64, 0}`."""
    cdef size_t start = scanner.at
    cdef bint found = _skip_julia_extents(scanner, False) and skip_blanks(scanner) == PASSED_SPACE
    cdef Word name = read_word(scanner) if found else since(scanner, scanner.at)
    found = found and name.length and (
        peek(scanner) == c"{" or looking_at(scanner, "(::") or is_one_of(name, "*Array *Matrix *Vector")
    )
    scanner.at = start
    return found


cdef bint _skip_julia_extents(Scanner *scanner, bint keeps) noexcept nogil:
    cdef int64_t extent
    cdef int count = 0
    if accept_text(scanner, "0-dimensional"):
        return True
    while is_digit(peek(scanner)) and read_integer(scanner, &extent):
        count += 1
        if keeps and not add_extent(scanner, extent):
            return False
        if peek(scanner) not in (c"x", TIMES_SIGN):
            return count > 1 or accept_text(scanner, "-element")
        advance(scanner)
    return False


cdef bint _read_julia(Scanner *scanner) noexcept nogil:
    """The header, and the lines of values under it."""
    if not _skip_julia_extents(scanner, True):
        return False
    skip_line(scanner)
    while upcoming(scanner) != END:
        if _is_julia_header(scanner):
            return fail_second_shape(scanner, scanner.at)
        skip_line(scanner)
    return True


# Spellings that start with a name

cdef bint _read_named(Scanner *scanner, bint is_field) noexcept nogil:
    cdef size_t start = scanner.at
    scanner.at += peek(scanner) in b"!~"  # a type of an MLIR dialect; a weak type of JAX
    cdef Word name = unqualified(read_word(scanner))
    cdef bint is_spaced = skip_blanks(scanner)
    cdef int opener = peek(scanner)
    if opener == c"(" and is_spaced and scanner.is_pattern:  # a name, then a group
        opener = c" "
    if opener == c"[" and _is_dtype(name):
        return _read_typed(scanner, name)
    if opener == c"[" and is_one_of(name, "Tensor"):  # Relay's `Tensor[(1, 3), float32]`
        scanner.at += 1
        return read_bracketed(scanner) and expect(scanner, c",") and _skip_element_type(scanner, c"]")
    if opener == c"<" and is_one_of(name, "key"):  # JAX's random keys: `key<fry>[2]`
        return skip_item(scanner) and read_bracketed(scanner)
    if opener == c"<" and is_one_of(name, "tensor vtensor memref vector"):
        return _read_mlir(scanner, is_one_of(name, "vtensor") or scanner.text[start] == c"!")
    if opener in b"(<" and is_one_of(name, "ShapedArray Traced JitTracer"):
        return _read_jax_value(scanner)
    if opener == c"(" and _is_constructor(name):
        return _read_call(scanner, name)
    if opener == c"[" and _skip_jaxtyping_array(scanner):
        return _read_jaxtyping(scanner)
    if opener == c"{" and is_one_of(name, "*shape"):
        return read_protobuf_message(scanner)
    if opener == c"{" and is_one_of(name, "dim") or opener == c":" and is_one_of(name, "unknown_rank"):
        scanner.at = start
        return _read_protobuf(scanner)
    if is_one_of(name, "None null") if is_field else is_one_of(name, "None") and opener == END:
        return _mark_unknown_rank(scanner)
    if opener == END and scanner.depth == 1 and not scanner.is_pattern and is_one_of(name, ONNX_DTYPES):
        return True  # a scalar in ONNX's text
    scanner.at = start
    if opener in b"[<":
        return fail(scanner, start, "this is not a known dtype or kind of tensor, and has no shape field")
    return _read_list(scanner, is_field)


cdef bint _is_dtype(Word name) noexcept nogil:
    cdef size_t letters = 0, at
    while letters < name.length and not is_digit(name.text[letters]):
        letters += 1
    if letters == name.length:
        return is_one_of(name, OTHER_DTYPES)
    at = letters
    while at < name.length and is_digit(name.text[at]):
        at += 1
    # Small floats go on to give their format, as `f8E4M3FN` and `float8_e5m2` do.
    if at < name.length and (name.text[at] not in b"eE_" or memchr(name.text + at, c"x", name.length - at)):
        return False
    return is_one_of(Word(name.text, letters), SIZED_DTYPES)


cdef bint _read_typed(Scanner *scanner, Word dtype) noexcept nogil:
    """`f32[2,3]`, with XLA's layout if braces follow. A layout never reorders the extents."""
    if not read_bracketed(scanner):
        return False
    # Empty brackets are an unknown rank to ONNX and a scalar to the rest. Only ONNX has these names.
    if scanner.shape.ndim == 0 and is_one_of(dtype, "float double string"):
        return _mark_unknown_rank(scanner)
    if peek(scanner) == c"{":
        return skip_item(scanner)
    # FX adds strides and a device, `f32[2, 3][3, 1]cpu`. Without the device it could be C's `float[2][3]`.
    cdef size_t end = scanner.at
    if peek(scanner) == c"[" and skip_item(scanner) and accept_word(scanner, "cpu cuda meta mps xpu"):
        if accept(scanner, c":"):
            read_word(scanner)
    else:
        scanner.at = end
    return True


cdef bint _read_mlir(Scanner *scanner, bint is_torch) noexcept nogil:
    """`tensor<?x3xf32>`, and torch-mlir's `!torch.vtensor<[?,3],f32>`."""
    cdef int64_t extent
    scanner.at += 1
    if accept(scanner, c"*"):
        _mark_unknown_rank(scanner)
        return expect(scanner, c"," if is_torch else c"x") and _skip_element_type(scanner, c">")
    if is_torch and upcoming(scanner) == c"[":
        return read_bracketed(scanner) and expect(scanner, c",") and _skip_element_type(scanner, c">")
    while is_digit(upcoming(scanner)) or peek(scanner) == c"?":
        if not (read_extent(scanner, &extent) and add_extent(scanner, extent)):
            return False
        if not accept(scanner, c"x"):
            return fail(scanner, scanner.at, "expected an x, then an extent or the element type")
    if peek(scanner) == c"[":
        return fail(scanner, scanner.at, "a scalable size is not a fixed extent")
    return _skip_element_type(scanner, c">")


cdef bint _skip_element_type(Scanner *scanner, int closer) noexcept nogil:
    """And any attributes after it."""
    if accept(scanner, c"!"):
        return skip_through(scanner, closer)
    cdef size_t start = scanner.at
    cdef Word name = read_word(scanner)
    if _is_dtype(name) or is_one_of(name, "vector memref unk"):
        return skip_through(scanner, closer)
    return fail(scanner, start, "expected a number, a ? or the element type")


cdef bint _read_jax_value(Scanner *scanner) noexcept nogil:
    """`ShapedArray(float32[2,3], weak_type=True)` and `Traced<float32[3]>with<DynamicJaxprTrace>`."""
    cdef int closer = closer_of(peek(scanner))
    scanner.at += 1
    if not (read_spelling(scanner, True) and _skip_keywords(scanner, closer)):
        return False
    return not accept_text(scanner, "with<") or skip_through(scanner, c">")


cdef bint _skip_jaxtyping_array(Scanner *scanner) noexcept nogil:
    """The `[Array,` of `Float[Array, "b c"]`, if that is next."""
    cdef size_t start = scanner.at
    scanner.at += 1
    if is_letter(upcoming(scanner)) and read_word(scanner).length and accept(scanner, c","):
        if is_quote(upcoming(scanner)):
            return True
    scanner.at = start
    return False


cdef bint _read_jaxtyping(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at, length = scanner.length
    cdef Word inside = read_name(scanner)
    cdef size_t end = scanner.at
    if end == start:
        return skip_quoted(scanner)
    scanner.at = <const unsigned char *>inside.text - scanner.text
    scanner.length = scanner.at + inside.length
    cdef bint is_read = upcoming(scanner) == END or read_bare(scanner) and (
        only_padding_is_left(scanner) or fail_unexpected(scanner)
    )
    scanner.at, scanner.length = end, length
    return is_read and expect(scanner, c"]")


cdef bint _is_constructor(Word name) noexcept nogil:
    return is_one_of(name, "Size *Shape array Array tensor Tensor") or is_one_of(name, TORCHSCRIPT_DTYPES)


cdef bint _read_call(Scanner *scanner, Word name) noexcept nogil:
    cdef size_t opening = scanner.at
    scanner.at += 1
    if is_one_of(name, TORCHSCRIPT_DTYPES):
        return _read_torchscript(scanner)
    if not is_one_of(name, "Size *Shape"):  # an array whose values are the extents
        return read_bracketed(scanner) and _skip_keywords(scanner, c")")
    if is_one_of(name, "TensorShape") and accept_word(scanner, "None"):
        return _mark_unknown_rank(scanner) and expect(scanner, c")")
    if upcoming(scanner) in b"([":  # `torch.Size([2, 3])`
        return read_bracketed(scanner) and expect(scanner, c")")
    scanner.at = opening  # `Shape(2, 3)`
    return read_bracketed(scanner)


cdef bint _read_torchscript(Scanner *scanner) noexcept nogil:
    """The inside of `Float(2, *, strides=[3, 1], device=cpu)`."""
    cdef int64_t extent
    while not _is_keyword_next(scanner):
        if accept(scanner, c")"):
            return True
        extent = ST_UNKNOWN_EXTENT
        if not ((accept(scanner, c"*") or read_extent(scanner, &extent)) and add_extent(scanner, extent)):
            return False
        if not accept(scanner, c","):
            return expect(scanner, c")")
    return skip_through(scanner, c")")


cdef bint _is_keyword_next(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    cdef bint found = is_letter(upcoming(scanner)) and read_word(scanner).length and accept(scanner, c"=")
    scanner.at = start
    return found


cdef bint _skip_keywords(Scanner *scanner, int closer) noexcept nogil:
    """The rest of a call whose first argument was the shape."""
    if not accept(scanner, c","):
        return expect(scanner, closer)
    if not _is_keyword_next(scanner):
        return fail_second_shape(scanner, scanner.at)
    return skip_through(scanner, closer)


# ONNX's and TensorFlow's other forms

cdef bint _skip_onnx_name(Scanner *scanner) noexcept nogil:
    """`%name[`, if a dtype in capitals follows. Almost anything may be in the name."""
    cdef size_t start = scanner.at
    while peek(scanner) > c" " and peek(scanner) != c"[":
        advance(scanner)
    if peek(scanner) == c"[" and c"A" <= byte_at(scanner, scanner.at + 1) <= c"Z":
        scanner.at += 1
        return True
    scanner.at = start
    return False


cdef bint _read_onnx_printable(Scanner *scanner) noexcept nogil:
    """The inside of `%x[FLOAT, ?x3]`, `%x[FLOAT, scalar]` or `%x[FLOAT]`."""
    read_word(scanner)
    if not accept(scanner, c","):
        return _mark_unknown_rank(scanner) and expect(scanner, c"]")
    if accept_word(scanner, "scalar") or read_items(scanner, ListSyntax(c"x", c"]")):
        return expect(scanner, c"]")
    return False


cdef bint read_protobuf_message(Scanner *scanner) noexcept nogil:
    return expect(scanner, c"{") and _read_protobuf(scanner) and expect(scanner, c"}")


cdef bint _read_protobuf(Scanner *scanner) noexcept nogil:
    """`dim { size: 3 } dim { dim_value: 4 } dim { }`, or `unknown_rank: true`."""
    if accept_word(scanner, "unknown_rank"):
        if not (accept(scanner, c":") and accept_word(scanner, "true")):
            return fail(scanner, scanner.at, "expected unknown_rank: true")
        return _mark_unknown_rank(scanner)
    while accept_word(scanner, "dim"):
        accept(scanner, c":")
        if not (_read_protobuf_dim(scanner) if accept(scanner, c"{") else _read_protobuf_value(scanner)):
            return False
    return True


cdef bint _read_protobuf_dim(Scanner *scanner) noexcept nogil:
    cdef bint has_extent = False
    while not accept(scanner, c"}"):
        if not has_extent and accept_word(scanner, "size dim_value dim_param"):
            has_extent = expect(scanner, c":") and _read_protobuf_value(scanner)
            if not has_extent:
                return False
        elif not (accept_word(scanner, "name denotation") and accept(scanner, c":") and skip_item(scanner)):
            return fail_unexpected(scanner)
    return has_extent or add_extent(scanner, ST_UNKNOWN_EXTENT)


cdef bint _read_protobuf_value(Scanner *scanner) noexcept nogil:
    """A number, or a name in quotes."""
    cdef int64_t extent
    cdef bint is_quoted = is_quote(upcoming(scanner))
    cdef size_t start = scanner.at
    if read_extent(scanner, &extent):
        return add_extent(scanner, extent)
    scanner.at = start
    if not (is_quoted and skip_quoted(scanner)):
        return False
    scanner.has_name = True
    return add_symbol(scanner, start)
