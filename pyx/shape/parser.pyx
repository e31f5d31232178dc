"""The spellings of a shape: what each program prints round its list of extents.

Recursive descent without the GIL, one function per spelling, chosen by the first character or word. The whole
text must be accounted for: nothing searches for something that looks like a shape. Look-ahead reads a stretch
at most a few times per level, and `descend` bounds the levels, so the time is linear.
"""

from libc.string cimport memchr

from shapetools cimport (
    ST_BAD_TEXT,
    ST_MAX_TEXT_LENGTH,
    ST_OK,
    ST_UNKNOWN_EXTENT,
    ST_UNKNOWN_RANK,
    st_parse_error,
    st_shape,
    st_shape_init,
    st_status,
)
from shapetools._shape.extent_lists cimport (
    add_extent,
    expect,
    fail_second_shape,
    fail_symbolic,
    fail_unexpected,
    read_bracketed,
    read_extent,
    read_extents,
)
from shapetools._shape.extents cimport clear
from shapetools._shape.scanner cimport (
    END,
    Scanner,
    Word,
    accept,
    accept_text,
    accept_word,
    advance,
    byte_at,
    closer_of,
    descend,
    fail,
    fail_unclosed,
    is_closer,
    is_digit,
    is_letter,
    is_one_of,
    is_quote,
    looking_at,
    peek,
    read_name,
    read_word,
    skip_item,
    skip_through,
    unqualified,
    upcoming,
)

# Dtypes are known by name, since `x[3]` is no shape and the N of `tensor<2xN>` is no element type.
cdef const char *SIZED_DTYPES = "f bf tf i si ui s u b c float bfloat int uint complex"  # then a width
cdef const char *OTHER_DTYPES = "float double half string bool int complex index pred token"
cdef const char *ONNX_DTYPES = (
    "float double string bool float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
)
cdef const char *TORCHSCRIPT_DTYPES = (
    "Float Double Half BFloat16 Long Int Short Char Byte Bool ComplexFloat ComplexDouble QInt8 QUInt8 QInt32"
)


cdef st_status parse(st_shape *shape, const char *text, size_t length, st_parse_error *error) noexcept nogil:
    """Replace `shape`, but only on success. `error` may be NULL."""
    cdef Scanner scanner
    _start(&scanner, <const unsigned char *>text, length, 0, 0)
    if not _read_text(&scanner):
        clear(&scanner.shape)
        if error:
            error[0] = scanner.error
        return scanner.status
    if scanner.is_rank_unknown:
        clear(&scanner.shape)
        return ST_UNKNOWN_RANK
    clear(shape)
    shape[0] = scanner.shape
    return ST_OK


cdef void _start(Scanner *scanner, const unsigned char *text, size_t length, size_t at,
                 int depth) noexcept nogil:
    scanner.text, scanner.length, scanner.at, scanner.depth = text, length, at, depth
    scanner.is_labelled_shape = scanner.is_rank_unknown = False
    scanner.status = ST_BAD_TEXT
    st_shape_init(&scanner.shape)


cdef bint _read_text(Scanner *scanner) noexcept nogil:
    if scanner.length > <size_t>ST_MAX_TEXT_LENGTH:
        return fail(scanner, 0, "the text is longer than the limit of 2097152 bytes")
    if upcoming(scanner) == END:
        return fail(scanner, 0, "the text is empty; a scalar's shape is ()")
    if not _read_shape(scanner, False):
        return False
    if upcoming(scanner) == END:
        return True
    # A piece cut from a repr or a header may have brought its comma, and the dtype.
    accept(scanner, c",")
    if accept_text(scanner, "dtype="):
        read_name(scanner)
    if is_closer(upcoming(scanner)):
        return fail_unclosed(scanner)
    return peek(scanner) == END or fail_second_shape(scanner, scanner.at)


cdef bint _read_shape(Scanner *scanner, bint is_field) noexcept nogil:
    """In a field of a record, a comma ends the field, so extents need brackets."""
    cdef bint is_read = descend(scanner) and _read_spelling(scanner, is_field)
    scanner.depth -= 1
    return is_read


cdef bint _read_spelling(Scanner *scanner, bint is_field) noexcept nogil:
    cdef int character = upcoming(scanner)
    if character == c"(":
        return read_bracketed(scanner)
    if character == c"[":
        return _read_square_brackets(scanner)
    if character == c"{":
        return _read_braces(scanner)
    if character == c"<":
        return _read_angle_brackets(scanner)
    if character == c"%" and _skip_onnx_name(scanner):
        return _read_onnx_printable(scanner)
    cdef size_t start = scanner.at
    if not is_field and not is_digit(character) and _skip_label(scanner):
        return _read_labelled(scanner, start)
    if is_quote(character):
        scanner.at += 1
        return _read_shape(scanner, False) and expect(scanner, character)
    if is_letter(character) or character in b"!~":
        return _read_named(scanner, is_field)
    return _read_bare(scanner, is_field)


cdef bint _read_bare(Scanner *scanner, bint is_field) noexcept nogil:
    """`5, 6` and `1x3x224x224`."""
    if is_field:
        return read_bracketed(scanner)
    if upcoming(scanner) == END:
        return fail(scanner, scanner.at, "the text ends before its shape")
    if not read_extents(scanner, END):
        return False
    cdef int character = peek(scanner)
    return character == END or is_quote(character) or character in b"([;@" or fail_unexpected(scanner)


cdef bint _mark_unknown_rank(Scanner *scanner) noexcept nogil:
    scanner.is_rank_unknown = True
    return True


# Labels

cdef bint _skip_label(Scanner *scanner) noexcept nogil:
    """`shape=`, `'shape':`, `Output shape:`, `--optShapes=`, `input:` or `%arg0:`, if one is next."""
    cdef size_t start = scanner.at
    cdef int word_count = 0
    if not (accept_text(scanner, "--") or accept(scanner, c"%") or accept(scanner, c"/")):
        if not (is_letter(peek(scanner)) or is_quote(peek(scanner)) or peek(scanner) == c"_"):
            return False
    cdef Word name = read_name(scanner)
    while peek(scanner) in b"/-" or is_letter(upcoming(scanner)):
        word_count += is_letter(peek(scanner))
        scanner.at += peek(scanner) in b"/-"
        name = read_word(scanner)
    cdef bint names_a_shape = is_one_of(name, "*shape *Shape *shapes *Shapes *SHAPE dims")
    if peek(scanner) in b":=" and (names_a_shape or not word_count) and not is_one_of(name, "unknown_rank"):
        scanner.at += 1
        scanner.is_labelled_shape |= names_a_shape
        return True
    scanner.at = start
    return False


cdef bint _read_labelled(Scanner *scanner, size_t label_start) noexcept nogil:
    cdef bint is_number = is_digit(upcoming(scanner)) or peek(scanner) in b"+-"
    if not _read_shape(scanner, False):
        return False
    # `input:0` is a tensor's name to TensorFlow, and `ndim=3` is no shape either.
    if is_number and scanner.shape.ndim == 1 and not scanner.is_labelled_shape:
        return fail(scanner, label_start, "a name with one number may not be a shape: put the number in "
                                          "brackets, or see parse_symbolic for named sizes")
    return True


# Spellings that start with a bracket

cdef bint _read_square_brackets(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    if accept_text(scanner, "[...]"):  # OpenVINO
        return _mark_unknown_rank(scanner)
    scanner.at += 1
    if upcoming(scanner) != c"(":
        scanner.at = start
        return read_bracketed(scanner)
    # Keras lists the one shape of an input layer: `[(None, 28, 28)]`.
    return read_bracketed(scanner) and expect(scanner, c"]")


cdef bint _read_braces(Scanner *scanner) noexcept nogil:
    """`{1,3}`, or a dict such as the header of a .npy file."""
    cdef size_t start = scanner.at
    scanner.at += 1
    if is_quote(upcoming(scanner)):
        return _read_record(scanner, start, c"}", False)
    scanner.at = start
    return read_bracketed(scanner)


cdef bint _read_angle_brackets(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    if accept_text(scanner, "<unknown>"):  # TensorFlow
        return _mark_unknown_rank(scanner)
    if looking_at(scanner, "<="):
        return fail_unexpected(scanner)
    scanner.at += 1
    if accept_word(scanner, "*NDArray"):  # MXNet's `<NDArray 2x3 @cpu(0)>`
        return read_extents(scanner, END) and expect(scanner, c"@") and skip_through(scanner, c">")
    return _read_record(scanner, start, c">", False)


# Spellings that start with a name

cdef bint _read_named(Scanner *scanner, bint is_field) noexcept nogil:
    cdef size_t start = scanner.at
    scanner.at += peek(scanner) in b"!~"  # a type of an MLIR dialect; a weak type of JAX
    cdef Word name = unqualified(read_word(scanner))
    cdef int opener = upcoming(scanner)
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
    if opener == c"(":
        return _read_call(scanner, name, start)
    if opener == c"{" and is_one_of(name, "*shape"):
        scanner.at += 1
        return _read_protobuf(scanner) and expect(scanner, c"}")
    if opener == c"{" and is_one_of(name, "dim") or opener == c":" and is_one_of(name, "unknown_rank"):
        scanner.at = start
        return _read_protobuf(scanner)
    if is_one_of(name, "None") and (is_field or opener == END or is_quote(opener)):
        return _mark_unknown_rank(scanner)
    if opener == END and scanner.depth == 1 and is_one_of(name, ONNX_DTYPES):  # a scalar in ONNX's text
        return True
    scanner.at = start
    if opener in b"[<":
        return fail(scanner, start, "this is not a known dtype or kind of tensor")
    return _read_bare(scanner, is_field)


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
    scanner.at += 1
    if accept(scanner, c"*"):
        _mark_unknown_rank(scanner)
        return expect(scanner, c"," if is_torch else c"x") and _skip_element_type(scanner, c">")
    if is_torch and upcoming(scanner) == c"[":
        return read_bracketed(scanner) and expect(scanner, c",") and _skip_element_type(scanner, c">")
    while is_digit(upcoming(scanner)) or peek(scanner) == c"?":
        if not read_extent(scanner):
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
    if name.length == 0:
        return fail(scanner, start, "expected the element type")
    if _is_dtype(name) or is_one_of(name, "vector memref unk"):
        return skip_through(scanner, closer)
    return fail_symbolic(scanner, start)


cdef bint _read_jax_value(Scanner *scanner) noexcept nogil:
    """`ShapedArray(float32[2,3], weak_type=True)` and `Traced<float32[3]>with<DynamicJaxprTrace>`."""
    cdef int closer = closer_of(peek(scanner))
    scanner.at += 1
    if not (_read_shape(scanner, True) and _skip_keywords(scanner, closer)):
        return False
    return not accept_text(scanner, "with<") or skip_through(scanner, c">")


cdef bint _read_call(Scanner *scanner, Word name, size_t start) noexcept nogil:
    cdef size_t opening = scanner.at
    scanner.at += 1
    if is_one_of(name, TORCHSCRIPT_DTYPES):
        return _read_torchscript(scanner)
    if not is_one_of(name, "Size *Shape"):
        return _read_record(scanner, start, c")", is_one_of(name, "array Array tensor Tensor"))
    if is_one_of(name, "TensorShape") and accept_word(scanner, "None"):
        return _mark_unknown_rank(scanner) and expect(scanner, c")")
    if upcoming(scanner) in b"([":  # `torch.Size([2, 3])`
        return read_bracketed(scanner) and expect(scanner, c")")
    scanner.at = opening  # `Shape(2, 3)`
    return read_bracketed(scanner)


cdef bint _read_torchscript(Scanner *scanner) noexcept nogil:
    """The inside of `Float(2, *, strides=[3, 1], device=cpu)`."""
    while not _is_keyword_next(scanner):
        if accept(scanner, c")"):
            return True
        if not (add_extent(scanner, ST_UNKNOWN_EXTENT) if accept(scanner, c"*") else read_extent(scanner)):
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


# Records: the repr of a tensor or of its description

cdef bint _read_record(Scanner *scanner, size_t start, int closer, bint is_array) noexcept nogil:
    """The one `shape` or `size` field. An array that has none is taken to hold the extents as its values."""
    cdef size_t inside = scanner.at, field
    cdef Word name
    cdef bint has_shape = False, has_extents = is_array and _are_extents_next(scanner)
    while not accept(scanner, closer):
        field = scanner.at
        name = read_name(scanner)
        if scanner.at == field:
            if not skip_item(scanner):
                return False
        elif not (accept(scanner, c"=") or accept(scanner, c":")):
            continue
        elif is_one_of(name, "shape size" if upcoming(scanner) == c"(" else "shape Shape PartialShape"):
            if has_shape:
                return fail_second_shape(scanner, field)
            if not _read_shape(scanner, True):
                return False
            has_shape = True
        elif is_one_of(name, "numpy") and accept_text(scanner, "array("):  # TensorFlow's eager tensors
            has_extents |= _are_extents_next(scanner)
            if not skip_through(scanner, c")"):
                return False
    # `tf.shape(x)` prints as `tf.Tensor([2 3], shape=(2,), dtype=int32)`.
    if has_shape and has_extents:
        return fail(scanner, start, "more than one shape could be meant: this tensor's own, or its values")
    if has_shape:
        return True
    if not is_array:
        return fail(scanner, start, "this has no shape= field; parse_symbolic reads symbolic shapes")
    scanner.at = inside
    return read_bracketed(scanner) and _skip_keywords(scanner, closer)


cdef bint _are_extents_next(const Scanner *scanner) noexcept nogil:
    cdef Scanner trial
    _start(&trial, scanner.text, scanner.length, scanner.at, scanner.depth)
    cdef bint found = read_bracketed(&trial) and trial.shape.ndim > 0
    clear(&trial.shape)
    return found


# ONNX's and TensorFlow's other forms

cdef bint _skip_onnx_name(Scanner *scanner) noexcept nogil:
    """`%name[`, if a dtype in capitals follows. Almost anything may be in the name."""
    cdef size_t start = scanner.at
    while peek(scanner) > c" " and peek(scanner) != c"[":
        advance(scanner, peek(scanner))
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
    return (accept_word(scanner, "scalar") or read_extents(scanner, c"]")) and expect(scanner, c"]")


cdef bint _read_protobuf(Scanner *scanner) noexcept nogil:
    """`dim { size: 3 } dim { dim_value: 4 } dim { }`, or `unknown_rank: true`."""
    if accept_word(scanner, "unknown_rank"):
        if not (accept(scanner, c":") and accept_word(scanner, "true")):
            return fail(scanner, scanner.at, "expected unknown_rank: true")
        return _mark_unknown_rank(scanner)
    while accept_word(scanner, "dim"):
        if not (expect(scanner, c"{") and _read_protobuf_dim(scanner)):
            return False
    return True


cdef bint _read_protobuf_dim(Scanner *scanner) noexcept nogil:
    cdef bint has_extent = False
    while not accept(scanner, c"}"):
        if not has_extent and accept_word(scanner, "size dim_value"):
            has_extent = expect(scanner, c":") and read_extent(scanner)
            if not has_extent:
                return False
        elif not (accept_word(scanner, "name denotation") and accept(scanner, c":") and skip_item(scanner)):
            return fail_unexpected(scanner)
    return has_extent or add_extent(scanner, ST_UNKNOWN_EXTENT)
