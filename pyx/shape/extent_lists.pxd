# The part of the grammar that all spellings share: one extent, and a list of them.
#
#     extent := ["+" | "-"] digits ["L"] | "?" | "None" | "null" | wrapper "(" extent ")"
#     list   := extent {separator extent} [","]
#
# A list keeps to one separator: a comma, an x, or spaces. Text that does not fit goes to `fail_unexpected`,
# which works out what the writer meant in order to say why it is refused.

from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from shapetools cimport ST_BAD_RANK, ST_OK, ST_UNKNOWN_EXTENT, st_status
from shapetools._shape.extents cimport append
from shapetools._shape.scanner cimport (
    END,
    PASSED_NEWLINE,
    PASSED_SPACE,
    Scanner,
    Word,
    accept,
    accept_word,
    advance,
    byte_at,
    closer_of,
    fail,
    fail_unclosed,
    is_closer,
    is_digit,
    is_letter,
    is_one_of,
    is_quote,
    looking_at,
    peek,
    read_word,
    skip_blanks,
    unqualified,
    upcoming,
)


cdef enum:
    TIMES_SIGN = 0xD7
    ELLIPSIS_SIGN = 0x2026


cdef inline bint fail_symbolic(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position,
                "a name or an expression is not a fixed extent; parse_symbolic reads symbolic shapes")


cdef inline bint fail_second_shape(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "the text has more than one shape, or goes on after its shape")


cdef inline bint _fail_float(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "an extent is an integer, not a float")


cdef inline bint _fail_range(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "a range or a bound is not a single extent")


cdef inline bint fail_unexpected(Scanner *scanner) noexcept nogil:
    cdef int character = upcoming(scanner)
    cdef size_t start = scanner.at
    if character == END or is_closer(character):
        return fail_unclosed(scanner)
    if looking_at(scanner, "...") or character == ELLIPSIS_SIGN:
        return fail(scanner, start, "an ellipsis leaves axes out; parse_symbolic reads symbolic shapes")
    if looking_at(scanner, "..") or looking_at(scanner, "<=") or character in b"~:":
        return _fail_range(scanner, start)
    if character == c"." and is_digit(byte_at(scanner, start + 1)) or accept_word(scanner, "inf nan NaN"):
        return _fail_float(scanner, start)
    if accept_word(scanner, "True False true false"):
        return fail(scanner, start, "an extent is an integer, not a boolean")
    if character == c"_" and is_digit(byte_at(scanner, start + 1)):
        return fail(scanner, start, "an underscore cannot separate digits")
    if is_letter(character) or is_quote(character) or character in b"_*+-/^%#":
        return fail_symbolic(scanner, start)
    if character == c",":
        return fail(scanner, start, "this comma has no extent before it")
    if is_digit(character):
        return fail(scanner, start, "a comma is missing before this number")
    if character == 0 or character >= 0x80:
        return fail(scanner, start, "unexpected character; shapes are UTF-8 text with ASCII digits and signs")
    return fail(scanner, start, "unexpected character")


cdef inline bint expect(Scanner *scanner, int character) noexcept nogil:
    if accept(scanner, character):
        return True
    return fail_second_shape(scanner, scanner.at) if peek(scanner) == c"," else fail_unexpected(scanner)


cdef inline bint add_extent(Scanner *scanner, int64_t extent) noexcept nogil:
    cdef st_status status = append(&scanner.shape, extent)
    if status == ST_OK:
        return True
    fail(scanner, scanner.at, "the rank is limited to 65536" if status == ST_BAD_RANK else "out of memory")
    scanner.status = status
    return False


cdef inline bint _read_integer(Scanner *scanner) noexcept nogil:
    """The cursor is at a digit or a sign."""
    cdef size_t start = scanner.at
    cdef bint is_negative = scanner.text[start] == c"-"
    cdef size_t first = start + (not is_digit(scanner.text[start])), at = first
    cdef uint64_t magnitude = 0
    while is_digit(byte_at(scanner, at)):
        magnitude = 10 * magnitude + (scanner.text[at] - c"0")
        at += 1
    if at == first:
        return fail_unexpected(scanner)
    cdef int following = byte_at(scanner, at), second = byte_at(scanner, at + 1)
    if following == c".":
        return _fail_range(scanner, start) if second == c"." else _fail_float(scanner, start)
    if following in b"eE" and (is_digit(second) or second in b"+-"):
        return _fail_float(scanner, start)
    if scanner.text[first] == c"0" and at > first + 1:
        return fail(scanner, start, "a leading zero is ambiguous: it may follow a thousands separator")
    # Nineteen digits cannot wrap a uint64.
    if at - first > 19 or magnitude > <uint64_t>INT64_MAX + is_negative:
        return fail(scanner, start, "this extent does not fit in int64")
    scanner.at = at + (following == c"L")
    return add_extent(scanner, <int64_t>(0 - magnitude if is_negative else magnitude))


cdef inline bint _read_plain_extent(Scanner *scanner) noexcept nogil:
    if is_digit(upcoming(scanner)) or peek(scanner) in b"+-":
        return _read_integer(scanner)
    if accept(scanner, c"?") or accept_word(scanner, "None null"):
        return add_extent(scanner, ST_UNKNOWN_EXTENT)
    return fail_unexpected(scanner)


cdef inline bint _is_extent_wrapper(Word name) noexcept nogil:
    return is_one_of(name, "Dimension tensor int8 int16 int32 int64 uint8 uint16 uint32 uint64 longlong")


cdef inline bint read_extent(Scanner *scanner) noexcept nogil:
    cdef int character = upcoming(scanner)
    cdef size_t start = scanner.at
    cdef Word name
    if is_digit(character):
        return _read_integer(scanner)
    if is_letter(character):
        name = unqualified(read_word(scanner))
        if _is_extent_wrapper(name) and accept(scanner, c"("):
            return _read_plain_extent(scanner) and expect(scanner, c")")
        if peek(scanner) in b"[<" or is_one_of(name, "Size *Shape") and peek(scanner) == c"(":
            return fail_second_shape(scanner, start)
        scanner.at = start
    elif character in b"([{":
        return fail(scanner, start, "nested brackets hold more than one shape, or a symbolic one "
                                    "(see parse_symbolic)")
    return _read_plain_extent(scanner)


cdef inline int _read_separator(Scanner *scanner, int closer, int separator) noexcept nogil:
    """What follows an extent: ",", "x", " " or "\\n", or 0 at the end of the list."""
    cdef int passed = skip_blanks(scanner), character = peek(scanner)
    cdef size_t start = scanner.at
    if character == c"L" and closer != END and separator != c" ":
        # MXNet lets the suffix stand apart, as in `(3 L,4)`. Anywhere else it is a name.
        scanner.at += 1
        if upcoming(scanner) not in (c",", closer):
            scanner.at = start
        character = peek(scanner)
    if character == c",":
        scanner.at += 1
        character = upcoming(scanner)
        return 0 if character == END or is_closer(character) else c","
    if character in (c"x", c"X", TIMES_SIGN):
        advance(scanner, character)
        return c"x"
    # In parentheses, spaces would be a product to einops. NumPy prints `[ 3 -1]`, and wraps long lines.
    if passed & PASSED_SPACE and closer in (c"]", END):
        if is_digit(character) or character in b"-?" or looking_at(scanner, "None"):
            return c"\n" if passed & PASSED_NEWLINE and closer == END else c" "
    return 0


cdef inline bint read_extents(Scanner *scanner, int closer) noexcept nogil:
    """One or more extents. `closer` is END for a list that has no brackets, and is not consumed."""
    cdef int found, separator = 0
    cdef size_t end
    while read_extent(scanner):
        end = scanner.at
        found = _read_separator(scanner, closer, separator)
        if not found:
            return True
        if found == c"\n":
            return fail_second_shape(scanner, scanner.at)
        if separator and found != separator:
            return fail(scanner, end, "the separator changes, so the text may have more than one shape")
        if found == c"x" and (upcoming(scanner) == END or is_closer(peek(scanner))):
            return fail(scanner, end, "this x has no extent after it")
        separator = found
    return False


cdef inline bint read_bracketed(Scanner *scanner) noexcept nogil:
    cdef int opener = upcoming(scanner), closer = closer_of(opener)
    if opener not in b"([{":
        return fail(scanner, scanner.at, "expected extents in brackets")
    scanner.at += 1
    if accept(scanner, closer):
        return True
    if not read_extents(scanner, closer):
        return False
    if accept(scanner, closer):
        return True
    cdef size_t start = scanner.at
    if accept_word(scanner, "and") and is_digit(upcoming(scanner)):  # PyTorch's `(2x3 and 4x5)`
        return fail_second_shape(scanner, scanner.at)
    scanner.at = start
    return fail_unexpected(scanner)
