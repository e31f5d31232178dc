/* Operations on inputs that are narrower than their sums: dot products within each 32-bit lane, and loads
   that widen.

   The instructions that only some CPUs of an instruction set have are written in assembly. So they need no
   compiler flag, and the compiler cannot use them anywhere else. */
#ifndef ST_NARROW_H
#define ST_NARROW_H

#include "simd.h"

typedef int16_t st_i16 ST_VECTOR;
typedef int32_t st_i32 ST_VECTOR;

#if ST_VECTOR_BYTES == 64
#define ST_IN_REGISTER "+v"
typedef __m512i st_integers;
#elif ST_VECTOR_BYTES == 32
#define ST_IN_REGISTER "+x"
typedef __m256i st_integers;
#elif defined(__SSE2__)
#define ST_IN_REGISTER "+x"
typedef __m128i st_integers;
#endif

/* Each lane of `sums`, plus the two products of its int16s in `a` and `b`. The sum wraps. */
ST_INLINE st_bits st_dot_int16(st_bits sums, st_bits a, st_bits b) {
#ifdef ST_X86
    st_u32 total = (st_u32)sums + (st_u32)ST_X86(madd_epi16)((st_integers)a, (st_integers)b);
    __asm__("" : ST_IN_REGISTER(total)); /* or GCC reorders the additions, and runs out of registers */
    return (st_bits)total;
#elif defined(__aarch64__)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return (st_bits)((st_u32)sums + (st_u32)pairs);
#else
    st_i32 x = (st_i32)a, y = (st_i32)b;
    return (st_bits)((st_i32)sums + (x << 16 >> 16) * (y << 16 >> 16) + (x >> 16) * (y >> 16));
#endif
}

/* The same for bfloat16s, in float32 arithmetic. */
ST_INLINE st_bits st_dot_bfloat16_in_float32(st_bits sums, st_bits a, st_bits b) {
    sums += (st_f32)((st_u32)a & 0xffff0000) * (st_f32)((st_u32)b & 0xffff0000);
    return sums + (st_f32)((st_u32)a << 16) * (st_f32)((st_u32)b << 16);
}

/* The same in one instruction, and for four bytes, with the feature that each needs. A dot product of bytes
   is named for the sign of `a`. That of `b` is the other one with VNNI, and the same on Arm. */
#define ST_DOT_FUNCTION(name, type, body) /* `sums` keeps the kernel's type, or GCC copies it each time */ \
    ST_INLINE st_bits name(st_bits old, st_bits a, st_bits b) { \
        type sums = (type)old; \
        body; \
        return (st_bits)sums; \
    }
#if ST_VECTOR_BYTES == 64
#define ST_HAS_VNNI 1
#define ST_HAS_BYTE_DOT 1
#define ST_HAS_BFLOAT16_DOT 1
#define ST_BYTE_DOT_FEATURE "avx512_vnni"
#define ST_BFLOAT16_DOT_FEATURE "avx512_bf16"
#define ST_DOT(name, first, second) __asm__(name " %2, %1, %0" : "+v"(sums) : "v"(first), "v"(second))
ST_DOT_FUNCTION(st_dot_int8, st_u32, ST_DOT("vpdpbusd", b, a))
ST_DOT_FUNCTION(st_dot_uint8, st_u32, ST_DOT("vpdpbusd", a, b))
ST_DOT_FUNCTION(st_dot_int16_vnni, st_u32, ST_DOT("vpdpwssd", a, b))
ST_DOT_FUNCTION(st_dot_bfloat16, st_f32, ST_DOT("vdpbf16ps", a, b))
#else
#define ST_HAS_VNNI 0
#define ST_HAS_BFLOAT16_DOT 0
#define ST_BFLOAT16_DOT_FEATURE ""
ST_DOT_FUNCTION(st_dot_int16_vnni, st_u32, __builtin_trap())
ST_DOT_FUNCTION(st_dot_bfloat16, st_f32, __builtin_trap())
/* Clang's assembler cannot be told of the instruction in passing. */
#if defined(__aarch64__) && (defined(__ARM_FEATURE_DOTPROD) || !defined(__clang__))
#define ST_HAS_BYTE_DOT 1
#define ST_BYTE_DOT_FEATURE "asimddp"
#ifdef __ARM_FEATURE_DOTPROD
#define ST_ALLOW_DOT ""
#else
#define ST_ALLOW_DOT ".arch armv8.4-a\n"
#endif
#define ST_DOT(name) __asm__(ST_ALLOW_DOT name " %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b))
ST_DOT_FUNCTION(st_dot_int8, st_u32, ST_DOT("sdot"))
ST_DOT_FUNCTION(st_dot_uint8, st_u32, ST_DOT("udot"))
#else
#define ST_HAS_BYTE_DOT 0
#define ST_BYTE_DOT_FEATURE ""
ST_DOT_FUNCTION(st_dot_int8, st_u32, __builtin_trap())
ST_DOT_FUNCTION(st_dot_uint8, st_u32, __builtin_trap())
#endif
#endif

/* Decided before inlining, as st_by_registers is. */
#define st_kernel_if(condition, kernel) ((condition) ? (kernel) : 0)

/* As st_load_part for any number of bytes, with no call that would spill the sums. */
ST_INLINE st_bits st_load_bytes(const char *at, int bytes) {
#if ST_VECTOR_BYTES == 64
    return st_load_part(at, bytes, 1);
#else
#define ST_INDEX(n, i) i
    st_u32 v = (st_u32)st_load_part(at, bytes & ~3, 4);
    if (bytes & 3) {
        const uint8_t *rest = (const uint8_t *)at + (bytes & ~3);
        int last = (bytes & 3) - 1, middle = last > 0;
        uint32_t word = rest[0] | rest[middle] << 8 * middle | rest[last] << 8 * last;
        v |= (st_u32)((st_i32){ST_EACH_32(ST_INDEX, 0)} == bytes >> 2) & word;
    }
    return (st_bits)v;
#endif
}

/* Sixteen bytes, whatever the instruction set: no CPU is slow to shuffle within so few. */
typedef uint8_t st_piece __attribute__((vector_size(16)));

#define ST_BYTES(first, i) (first + i / 2 + i % 2 * 16)
#define ST_PAIRS(first, i) (first + i / 4 * 2 + i % 2 + i / 2 % 2 * 16)
#define ST_EACH_BYTE(f, first) ST_REPEAT_8(f, first, 0), ST_REPEAT_8(f, first, 8)
#ifdef __clang__
#define ST_PICK_BYTES(a, b, f, first) __builtin_shufflevector(a, b, ST_EACH_BYTE(f, first))
#else
#define ST_PICK_BYTES(a, b, f, first) __builtin_shuffle(a, b, (st_piece){ST_EACH_BYTE(f, first)})
#endif

/* a0 b0 a1 b1 ..., from the lower or the upper halves, in elements of one byte or two. */
ST_INLINE st_piece st_zip(st_piece a, st_piece b, int size, int upper) {
    if (size == 1) return upper ? ST_PICK_BYTES(a, b, ST_BYTES, 8) : ST_PICK_BYTES(a, b, ST_BYTES, 0);
    return upper ? ST_PICK_BYTES(a, b, ST_PAIRS, 8) : ST_PICK_BYTES(a, b, ST_PAIRS, 0);
}

/* A vector, or its first half or quarter, as a constant says. The rest is undefined. */
ST_INLINE st_bits st_load_low(const char *at, int bytes) {
    if (bytes == ST_VECTOR_BYTES) return st_load(at);
#if ST_VECTOR_BYTES == 64
    if (bytes == 32) return (st_bits)_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)at));
    return (st_bits)_mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)at));
#elif ST_VECTOR_BYTES == 32
    if (bytes == 16) return (st_bits)_mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)at));
    return (st_bits)_mm256_castsi128_si256(_mm_loadl_epi64((const __m128i *)at));
#else
    return st_load_first(at, bytes);
#endif
}

/* The first integers of `from` bytes, as integers of `to` bytes. */
ST_INLINE st_bits st_extend(st_bits v, int from, int to, int is_signed) {
#if ST_VECTOR_BYTES > 16
#if ST_VECTOR_BYTES == 64
    __m256i half = _mm512_castsi512_si256((__m512i)v);
    __m128i quarter = _mm512_castsi512_si128((__m512i)v);
#else
    __m128i half = _mm256_castsi256_si128((__m256i)v), quarter = half;
#endif
    if (from == 2) return (st_bits)(is_signed ? ST_X86(cvtepi16_epi32)(half) : ST_X86(cvtepu16_epi32)(half));
    if (to == 2) return (st_bits)(is_signed ? ST_X86(cvtepi8_epi16)(half) : ST_X86(cvtepu8_epi16)(half));
    return (st_bits)(is_signed ? ST_X86(cvtepi8_epi32)(quarter) : ST_X86(cvtepu8_epi32)(quarter));
#else
    st_piece x = (st_piece)v;
    if (from == 1) x = st_zip(x, is_signed ? x : (st_piece){0}, 1, 0);
    if (to == 4) x = st_zip(x, is_signed ? x : (st_piece){0}, 2, 0);
    if (!is_signed) return (st_bits)x;
    return to == 2 ? (st_bits)((st_i16)x >> 8) : (st_bits)((st_i32)x >> (32 - 8 * from));
#endif
}

/* Half a vector of bfloat16s, as float32s. AVX2 loads them into both halves, so no shuffle crosses those. */
ST_INLINE st_bits st_load_bfloat16s(const char *at) {
#if ST_VECTOR_BYTES == 32
#define ST_UPPER_BYTES(n, i) (0x0100ffffu + 0x02020000u * i)
    st_u32 places = {ST_EACH_32(ST_UPPER_BYTES, 0)};
    return (st_bits)_mm256_shuffle_epi8((__m256i)st_splat(at, 16), (__m256i)places);
#else
    return (st_bits)((st_u32)st_extend(st_load_low(at, ST_VECTOR_BYTES / 2), 2, 4, 0) << 16);
#endif
}

/* The lesser or the greater in each unsigned lane of 16 bits. */
ST_INLINE st_u16 st_extreme_16(st_u16 a, st_u16 b, int greater) {
#if ST_VECTOR_BYTES > 16
    st_integers x = (st_integers)a, y = (st_integers)b;
    return (st_u16)(greater ? ST_X86(max_epu16)(x, y) : ST_X86(min_epu16)(x, y));
#else
    return b ^ ((a ^ b) & (st_u16)(greater ? a > b : a < b));
#endif
}

#endif
