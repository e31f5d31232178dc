# A cursor over UTF-8 text, for the shape parser: characters, blanks, words, and stepping over brackets.
#
# Nothing here needs the GIL or a terminating NUL. A function that can fail returns False, after `fail` has
# recorded where and why.

from libc.string cimport memcmp, strcspn, strlen

from shapetools cimport ST_BAD_TEXT, st_parse_error, st_shape, st_status


cdef extern from "Python.h" nogil:
    # Table look-ups, which touch no interpreter state.
    bint Py_UNICODE_ISALPHA(unsigned int character)
    bint Py_UNICODE_ISSPACE(unsigned int character)


cdef enum:
    END = -1
    UNDECODED = 0xFFFD
    MAX_DEPTH = 32  # of brackets, quotes and labels; real text has four or five levels
    # What `skip_blanks` has passed.
    PASSED_SPACE = 1
    PASSED_NEWLINE = 2


cdef struct Scanner:
    const unsigned char *text
    size_t length
    size_t at
    int depth
    bint is_labelled_shape  # a label such as `shape=` has been passed
    bint is_rank_unknown
    st_shape shape  # the extents so far
    st_status status
    st_parse_error error


cdef struct Word:
    const char *text
    size_t length


cdef inline bint fail(Scanner *scanner, size_t position, const char *cause) noexcept nogil:
    scanner.status = ST_BAD_TEXT
    scanner.error.position = position
    scanner.error.cause = cause
    return False


cdef inline bint descend(Scanner *scanner) noexcept nogil:
    """Every recursion passes through here. The caller lowers `depth` again."""
    scanner.depth += 1
    return scanner.depth <= MAX_DEPTH or fail(scanner, scanner.at, "the text is nested more than 32 deep")


# Characters

cdef inline int byte_at(const Scanner *scanner, size_t position) noexcept nogil:
    return scanner.text[position] if position < scanner.length else <int>END


cdef inline int peek(const Scanner *scanner) noexcept nogil:
    """The code point at the cursor. No character that means anything in a shape takes four bytes."""
    cdef int first = byte_at(scanner, scanner.at)
    return first if first < 0x80 else _decode(scanner, first)


cdef inline int _decode(const Scanner *scanner, int first) noexcept nogil:
    cdef int second = byte_at(scanner, scanner.at + 1), third = byte_at(scanner, scanner.at + 2)
    if first < 0xC2 or first >= 0xF0 or second & 0xC0 != 0x80:
        return UNDECODED
    if first < 0xE0:
        return (first & 0x1F) << 6 | second & 0x3F
    cdef int character = (first & 0x0F) << 12 | (second & 0x3F) << 6 | third & 0x3F
    return character if third & 0xC0 == 0x80 and character >= 0x800 else <int>UNDECODED


cdef inline void advance(Scanner *scanner, int character) noexcept nogil:
    """Step over what `peek` returned."""
    scanner.at += 1 if character < 0x80 or character == UNDECODED else 2 if character < 0x800 else 3


cdef inline bint is_digit(int character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline bint is_letter(int character) noexcept nogil:
    if character < 0x80:
        return c"a" <= character | 0x20 <= c"z"
    return Py_UNICODE_ISALPHA(character)


cdef inline bint is_quote(int character) noexcept nogil:
    return character in b"'\"`"


cdef inline bint is_closer(int character) noexcept nogil:
    return character in b")]}>"


cdef inline int closer_of(int character) noexcept nogil:
    """The bracket that closes `character`, or 0 if that opens nothing."""
    return c")" if character == c"(" else character + 2 if character in b"[{<" else 0


cdef inline int skip_blanks(Scanner *scanner) noexcept nogil:
    """A mark with no width is skipped, but is not a space: it must not split what looks like one number."""
    cdef int character, passed = 0
    while True:
        character = peek(scanner)
        if c" " < character < 0x80 or character == END:
            return passed
        if character == c" ":
            passed |= PASSED_SPACE
        elif character in (c"\n", c"\r", 0x85, 0x2028, 0x2029):
            passed |= PASSED_SPACE | PASSED_NEWLINE
        elif Py_UNICODE_ISSPACE(character):
            passed |= PASSED_SPACE
        elif character not in (0xFEFF, 0x200B, 0x200E, 0x200F, 0x2060):
            return passed
        advance(scanner, character)


cdef inline int upcoming(Scanner *scanner) noexcept nogil:
    """Skip blanks, then peek."""
    cdef int character = byte_at(scanner, scanner.at)
    if c" " < character < 0x80:
        return character
    skip_blanks(scanner)
    return peek(scanner)


cdef inline bint accept(Scanner *scanner, int character) noexcept nogil:
    if upcoming(scanner) != character:
        return False
    advance(scanner, character)
    return True


cdef inline bint looking_at(const Scanner *scanner, const char *text) noexcept nogil:
    cdef size_t length = strlen(text)
    return length <= scanner.length - scanner.at and memcmp(scanner.text + scanner.at, text, length) == 0


cdef inline bint accept_text(Scanner *scanner, const char *text) noexcept nogil:
    skip_blanks(scanner)
    if not looking_at(scanner, text):
        return False
    scanner.at += strlen(text)
    return True


# Words

cdef inline Word since(const Scanner *scanner, size_t start) noexcept nogil:
    return Word(<const char *>scanner.text + start, scanner.at - start)


cdef inline Word read_word(Scanner *scanner) noexcept nogil:
    """A run of letters, digits, dots and underscores. It may be empty."""
    cdef int character = upcoming(scanner)
    cdef size_t start = scanner.at
    while is_letter(character) or is_digit(character) or character in b"._":
        advance(scanner, character)
        character = peek(scanner)
    return since(scanner, start)


cdef inline Word unqualified(Word word) noexcept nogil:
    """`Size` from `torch.Size`."""
    cdef size_t start = word.length
    while start and word.text[start - 1] != c".":
        start -= 1
    return Word(word.text + start, word.length - start)


cdef inline bint is_one_of(Word word, const char *choices) noexcept nogil:
    """`choices` are separated by spaces. One that starts with `*` stands for any word that ends so."""
    cdef size_t length
    cdef bint is_suffix
    while choices[0]:
        is_suffix = choices[0] == c"*"
        choices += is_suffix
        length = strcspn(choices, " ")
        if word.length == length or (is_suffix and word.length > length):
            if memcmp(word.text + word.length - length, choices, length) == 0:
                return True
        choices += length + (choices[length] == c" ")
    return False


cdef inline bint accept_word(Scanner *scanner, const char *choices) noexcept nogil:
    cdef size_t start = scanner.at
    if is_one_of(read_word(scanner), choices):
        return True
    scanner.at = start
    return False


cdef inline Word read_name(Scanner *scanner) noexcept nogil:
    """A word, or what is between a pair of quotes. It is empty, and nothing is read, if neither is next."""
    cdef int quote = upcoming(scanner)
    if not is_quote(quote):
        return read_word(scanner)
    cdef size_t start = scanner.at + 1, stop = start
    while byte_at(scanner, stop) not in (quote, END):
        stop += 1
    if stop == scanner.length:
        return since(scanner, scanner.at)
    scanner.at = stop + 1
    return Word(<const char *>scanner.text + start, stop - start)


# Text that has no bearing on the shape. Its brackets and quotes must still pair up.

cdef inline bint fail_unclosed(Scanner *scanner) noexcept nogil:
    """For the end of the text, or a closing bracket, where neither belongs."""
    if peek(scanner) == END:
        return fail(scanner, scanner.at, "the text ends before a bracket or quote is closed")
    return fail(scanner, scanner.at, "mismatched brackets: this one closes nothing that is open")


cdef inline bint skip_item(Scanner *scanner) noexcept nogil:
    """Step over a bracketed group, a quoted string or one character."""
    if accept_text(scanner, "->") or accept_text(scanner, "<=") or accept_text(scanner, ">="):
        return True
    cdef int character = peek(scanner)
    cdef size_t start = scanner.at
    if character == END or is_closer(character):
        return fail_unclosed(scanner)
    if is_quote(character):
        read_name(scanner)
        return scanner.at > start or fail(scanner, start, "this quote is never closed")
    advance(scanner, character)
    return not closer_of(character) or skip_through(scanner, closer_of(character))


cdef inline bint skip_through(Scanner *scanner, int closer) noexcept nogil:
    if not descend(scanner):
        return False
    while not accept(scanner, closer):
        if not skip_item(scanner):
            return False
    scanner.depth -= 1
    return True
