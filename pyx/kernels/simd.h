/* Vector types and their few operations, for the instruction set that this file is compiled for.

   Arithmetic is the compiler's own, which falls back to scalars on a CPU without vectors. The operations
   here move bytes, so they take the one type `st_bits` and an element size, a constant at every call. */
#ifndef ST_SIMD_H
#define ST_SIMD_H

#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernels assume a little-endian CPU"
#endif

#if defined(__AVX512BW__)
#define ST_VECTOR_BYTES 64
#define ST_EACH_64(f, n) ST_REPEAT_8(f, n, 0)
#define ST_EACH_32(f, n) ST_REPEAT_8(f, n, 0), ST_REPEAT_8(f, n, 8)
#elif defined(__AVX2__)
#define ST_VECTOR_BYTES 32
#define ST_EACH_64(f, n) ST_REPEAT_4(f, n, 0)
#define ST_EACH_32(f, n) ST_REPEAT_8(f, n, 0)
#else
#define ST_VECTOR_BYTES 16
#define ST_EACH_64(f, n) ST_REPEAT_2(f, n, 0)
#define ST_EACH_32(f, n) ST_REPEAT_4(f, n, 0)
#endif
#define ST_REPEAT_2(f, n, i) f(n, (i)), f(n, (i + 1))
#define ST_REPEAT_4(f, n, i) ST_REPEAT_2(f, n, i), ST_REPEAT_2(f, n, i + 2)
#define ST_REPEAT_8(f, n, i) ST_REPEAT_4(f, n, i), ST_REPEAT_4(f, n, i + 4)

#if defined(__AVX512BW__) || defined(__aarch64__)
#define ST_REGISTERS 32
#else
#define ST_REGISTERS 16
#endif

/* Decided before inlining, so that the kernel which is not chosen takes no time to compile. */
#define st_by_registers(if_16, if_32) (ST_REGISTERS == 16 ? if_16 : if_32)

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define ST_VECTOR __attribute__((vector_size(ST_VECTOR_BYTES)))
#define ST_INLINE static inline __attribute__((always_inline))

/* At the usual 90%, GCC takes a loop for short, and spills its pointers. */
#define st_likely(condition) __builtin_expect_with_probability(condition, 1, 0.99)

typedef float st_f32 ST_VECTOR;
typedef double st_f64 ST_VECTOR;
typedef uint8_t st_u8 ST_VECTOR;
typedef uint16_t st_u16 ST_VECTOR;
typedef uint32_t st_u32 ST_VECTOR;
typedef uint64_t st_u64 ST_VECTOR;
typedef st_f32 st_bits;

#define st_zero() ((st_bits){0})
#define st_nonzero_bytes(v) ((st_bits)((st_u8)(v) != 0))
#define st_low_bits(v) ((st_bits)((st_u8)(v) & 1))

ST_INLINE st_bits st_load(const char *at) {
    st_bits v;
    memcpy(&v, at, sizeof v);
    return v;
}

ST_INLINE void st_store(char *at, st_bits v) { memcpy(at, &v, sizeof v); }

/* The element at `at`, in every lane. */
#define ST_SAME(x, i) x
#define ST_SPLAT(vector, scalar, each) \
    { scalar x; memcpy(&x, at, sizeof x); return (st_bits)(vector){each(ST_SAME, x)}; }
ST_INLINE st_bits st_splat(const char *at, int size) {
    if (size == 1) return (st_bits)((st_u8){0} + *(const uint8_t *)at);
    if (size == 4) ST_SPLAT(st_f32, float, ST_EACH_32)
    if (size == 8) ST_SPLAT(st_f64, double, ST_EACH_64)
#if ST_VECTOR_BYTES == 64
    return _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)at));
#elif ST_VECTOR_BYTES == 32
    return _mm256_broadcast_ps((const __m128 *)at);
#else
    return st_load(at);
#endif
}

/* The element at `at`, in the first lane alone. GCC would multiply two splats as scalars, and splat again. */
#define ST_FIRST(vector, scalar) { scalar x; memcpy(&x, at, sizeof x); return (st_bits)(vector){x}; }
ST_INLINE st_bits st_load_first(const char *at, int size) {
    if (size == 4) ST_FIRST(st_u32, uint32_t)
    if (size == 8) ST_FIRST(st_u64, uint64_t)
    return st_splat(at, size);
}

/* The first `bytes` of a vector, a multiple of `size`. No other memory is touched; other lanes load as 0. */
#if ST_VECTOR_BYTES == 64
#define ST_MASK(bytes) (~(uint64_t)0 >> (64 - (bytes)))
ST_INLINE st_bits st_load_part(const char *at, int bytes, int size) {
    return (st_bits)_mm512_maskz_loadu_epi8(ST_MASK(bytes), at);
}

ST_INLINE void st_store_part(char *at, st_bits v, int bytes, int size) {
    _mm512_mask_storeu_epi8(at, ST_MASK(bytes), (__m512i)v);
}
#else
ST_INLINE st_bits st_load_part(const char *at, int bytes, int size) {
#if ST_VECTOR_BYTES == 32
    static const int32_t masks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    if (size >= 4)
        return _mm256_maskload_ps((const float *)at, (__m256i)st_load((const char *)masks + 32 - bytes));
#endif
    st_u32 v = {0};
    uint32_t word;
    if (bytes == ST_VECTOR_BYTES) return st_load(at);
    if (size < 4) return memcpy(&v, at, bytes), (st_bits)v;
    for (int lane = 0; lane < 3 && 4 * lane < bytes; lane++) v[lane] = (memcpy(&word, at + 4 * lane, 4), word);
    return (st_bits)v;
}

/* In pieces, since AVX2's masked store takes dozens of cycles on AMD. */
ST_INLINE void st_store_part(char *at, st_bits v, int bytes, int size) {
    typedef uint64_t pair __attribute__((vector_size(16)));
    pair rest = {((st_u64)v)[0], ((st_u64)v)[1]};
    if (bytes == ST_VECTOR_BYTES) return st_store(at, v);
    if (size < 4) return (void)memcpy(at, &(st_bits[]){v}, bytes);
#if ST_VECTOR_BYTES == 32
    if (bytes & 16) memcpy(at, &rest, 16), at += 16, rest = (pair)_mm256_extractf128_ps(v, 1);
#endif
    uint64_t word = rest[0];
    if (size <= 8 && bytes & 8) memcpy(at, &word, 8), at += 8, word = rest[1];
    if (size <= 4 && bytes & 4) memcpy(at, &word, 4);
}
#endif

/* Of floats, since for integers GCC picks slower shuffles that can cross a vector's halves. */
#ifdef __clang__
#define ST_SHUFFLE(n, a, b, ...) (st_bits) __builtin_shufflevector((st_f##n)a, (st_f##n)b, __VA_ARGS__)
#else
#define ST_SHUFFLE(n, a, b, ...) (st_bits) __builtin_shuffle((st_f##n)a, (st_f##n)b, (st_u##n){__VA_ARGS__})
#endif
#define ST_LANES_32 (ST_VECTOR_BYTES / 4)
#define ST_LANES_64 (ST_VECTOR_BYTES / 8)
#define ST_EVEN_32(n, i) (i & n ? ST_LANES_32 + i - n : i)
#define ST_EVEN_64(n, i) (i & n ? ST_LANES_64 + i - n : i)
#define ST_ODD_32(n, i) (i & n ? ST_LANES_32 + i : i + n)
#define ST_ODD_64(n, i) (i & n ? ST_LANES_64 + i : i + n)
#define ST_OTHER(n, i) (i ^ n)

/* a0 b0 a2 b2 ..., in elements of `size` bytes. With st_odds, a butterfly: the step of a transposition. */
ST_INLINE st_bits st_evens(st_bits a, st_bits b, int size) {
    if (size == 1) return (st_bits)(((st_u16)a & 0xff) | (st_u16)b << 8);
    if (size == 2) return (st_bits)(((st_u32)a & 0xffff) | (st_u32)b << 16);
    if (size == 4) return ST_SHUFFLE(32, a, b, ST_EACH_32(ST_EVEN_32, 1));
    if (size == 8) return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_EVEN_64, 1));
    if (size == 16) return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_EVEN_64, 2 % ST_LANES_64));
    return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_EVEN_64, 4 % ST_LANES_64));
}

/* a1 b1 a3 b3 ... */
ST_INLINE st_bits st_odds(st_bits a, st_bits b, int size) {
    if (size == 1) return (st_bits)((st_u16)a >> 8 | ((st_u16)b & 0xff00));
    if (size == 2) return (st_bits)((st_u32)a >> 16 | ((st_u32)b & 0xffff0000));
    if (size == 4) return ST_SHUFFLE(32, a, b, ST_EACH_32(ST_ODD_32, 1));
    if (size == 8) return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_ODD_64, 1));
    if (size == 16) return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_ODD_64, 2 % ST_LANES_64));
    return ST_SHUFFLE(64, a, b, ST_EACH_64(ST_ODD_64, 4 % ST_LANES_64));
}

/* v1 v0 v3 v2 ...: the real and imaginary parts change places. */
ST_INLINE st_bits st_swap_pairs(st_bits v, int size) {
    if (size == 4) return ST_SHUFFLE(32, v, v, ST_EACH_32(ST_OTHER, 1));
    return ST_SHUFFLE(64, v, v, ST_EACH_64(ST_OTHER, 1));
}

/* Masks, whose lanes are all ones or all zeros. */
#define ST_COMPARE(a, op, b, size) (size == 4 ? (st_bits)(a op b) : (st_bits)((st_f64)a op(st_f64) b))
#define ST_OFFSET(n, i) (n * i)
ST_INLINE st_bits st_less(st_bits a, st_bits b, int size) { return ST_COMPARE(a, <, b, size); }
ST_INLINE st_bits st_past(int bytes) { return (st_bits)((st_u32){ST_EACH_32(ST_OFFSET, 4)} >= (uint32_t)bytes); }
ST_INLINE st_bits st_select(st_bits mask, st_bits a, st_bits b) {
    return (st_bits)(((st_u32)mask & (st_u32)a) | (~(st_u32)mask & (st_u32)b));
}

/* The greater of two floats in each lane, or the lesser; b if either is NaN. x86 then raises FE_INVALID. */
#ifdef __SSE2__
#define ST_PICK_SIGNALS 1
#if ST_VECTOR_BYTES == 64
#define ST_X86(name) _mm512_##name
#elif ST_VECTOR_BYTES == 32
#define ST_X86(name) _mm256_##name
#else
#define ST_X86(name) _mm_##name
#endif
ST_INLINE st_bits st_pick(st_bits a, st_bits b, int size, int lesser) {
    if (size == 4) return lesser ? ST_X86(min_ps)(a, b) : ST_X86(max_ps)(a, b);
    return (st_bits)(lesser ? ST_X86(min_pd)((st_f64)a, (st_f64)b) : ST_X86(max_pd)((st_f64)a, (st_f64)b));
}
#else
#define ST_PICK_SIGNALS 0
ST_INLINE st_bits st_pick(st_bits a, st_bits b, int size, int lesser) {
    return st_select(lesser ? st_less(a, b, size) : st_less(b, a, size), a, b);
}
#endif

/* As st_pick, but NaN if either is. */
ST_INLINE st_bits st_extreme(st_bits a, st_bits b, int size, int lesser) {
#ifdef __aarch64__
    if (size == 4) return lesser ? vminq_f32(a, b) : vmaxq_f32(a, b);
    return (st_bits)(lesser ? vminq_f64((st_f64)a, (st_f64)b) : vmaxq_f64((st_f64)a, (st_f64)b));
#else
    return (st_bits)((st_u32)st_pick(a, b, size, lesser) | (st_u32)ST_COMPARE(a, !=, a, size));
#endif
}

/* a + b, as a * 1 + b. On Zen 3 the adders also take maxima, while the multipliers would stand idle. */
ST_INLINE st_bits st_add_beside_pick(st_bits a, st_bits b, int size) {
    st_bits one = size == 4 ? st_zero() + 1 : (st_bits)((st_f64){0} + 1);
#ifdef __FMA__
    __asm__("" : "+v"(one)); /* or the compiler would leave it out */
#endif
    return size == 4 ? a * one + b : (st_bits)((st_f64)a * (st_f64)one + (st_f64)b);
}

/* a0 b0 a1 b1, and a2 b2 a3 b3, of the four 32-bit elements in each piece of 16 bytes. */
#define ST_ZIP(n, i) ((i & ~3) + (i & 3) / 2 + n + (i & 1) * ST_LANES_32)
ST_INLINE st_bits st_zip_low(st_bits a, st_bits b) { return ST_SHUFFLE(32, a, b, ST_EACH_32(ST_ZIP, 0)); }
ST_INLINE st_bits st_zip_high(st_bits a, st_bits b) { return ST_SHUFFLE(32, a, b, ST_EACH_32(ST_ZIP, 2)); }

/* A vector whose pieces of 16 bytes lie `step` bytes apart. */
#define ST_PIECE(n) ((float *)(at + n * step))
ST_INLINE st_bits st_load_pieces(const char *at, int64_t step) {
#if ST_VECTOR_BYTES == 64
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps(ST_PIECE(0)));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(ST_PIECE(1)), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(ST_PIECE(2)), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(ST_PIECE(3)), 3);
#elif ST_VECTOR_BYTES == 32
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(ST_PIECE(0))), _mm_loadu_ps(ST_PIECE(1)), 1);
#else
    return st_load(at);
#endif
}

ST_INLINE void st_store_pieces(char *at, int64_t step, st_bits v) {
#if ST_VECTOR_BYTES == 64
    _mm_storeu_ps(ST_PIECE(0), _mm512_castps512_ps128(v));
    _mm_storeu_ps(ST_PIECE(1), _mm512_extractf32x4_ps(v, 1));
    _mm_storeu_ps(ST_PIECE(2), _mm512_extractf32x4_ps(v, 2));
    _mm_storeu_ps(ST_PIECE(3), _mm512_extractf32x4_ps(v, 3));
#elif ST_VECTOR_BYTES == 32
    _mm_storeu_ps(ST_PIECE(0), _mm256_castps256_ps128(v));
    _mm_storeu_ps(ST_PIECE(1), _mm256_extractf128_ps(v, 1));
#else
    st_store(at, v);
#endif
}

/* Four doubles, whatever the width of the other vectors. Macros, since narrower CPUs cannot pass them. */
typedef double st_quad __attribute__((vector_size(32)));
typedef int64_t st_quad_bits __attribute__((vector_size(32)));
#define st_quad_of(...) ((st_quad){__VA_ARGS__})
/* The two doubles at `at`, twice. And a value that stays in its register: GCC would load it for each use. */
#ifdef __AVX2__
#define st_quad_keep(v) __asm__("" : "+x"(v))
#define st_quad_pair(at) _mm256_broadcast_pd((const __m128d *)(at))
#else
#define st_quad_keep(v) ((void)0)
#define st_quad_pair(at) st_quad_of(((double *)(at))[0], ((double *)(at))[1], ((double *)(at))[0], ((double *)(at))[1])
#endif
#define st_quad_and(a, b) ((st_quad)((st_quad_bits)(a) & (st_quad_bits)(b)))
#ifdef __clang__
#define st_quad_shuffle(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define st_quad_shuffle(a, b, ...) __builtin_shuffle(a, b, (st_quad_bits){__VA_ARGS__})
#endif

/* Hides where a pointer came from. The compiler would keep one for each row of a matrix, and spill them. */
ST_INLINE char *st_opaque(const char *at) {
    __asm__("" : "+r"(at));
    return (char *)at;
}

/* A store that passes the caches by, at a multiple of the vector's size. Other threads are sure to see it
   only after the fence. Arm's cores do this by themselves when they see whole lines written. */
#ifdef __x86_64__
#include <xmmintrin.h>
#define ST_STREAMS 1
#define st_stream_fence() _mm_sfence()
#else
#define ST_STREAMS 0
#define st_stream_fence() ((void)0)
#endif
ST_INLINE void st_stream(char *at, st_bits v) {
#if !ST_STREAMS
    st_store(at, v);
#elif ST_VECTOR_BYTES == 64
    _mm512_stream_ps((float *)at, v);
#elif ST_VECTOR_BYTES == 32
    _mm256_stream_ps((float *)at, v);
#else
    _mm_stream_ps((float *)at, v);
#endif
}

/* Hardware conversion between a vector of float32 and half a vector of float16 in memory. */
#if ST_VECTOR_BYTES == 64
#define ST_CONVERTS_HALVES 1
#define st_load_halves(at) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(at)))
#define st_store_halves(at, v) _mm256_storeu_si256((__m256i *)(at), _mm512_cvtps_ph(v, 0))
#elif ST_VECTOR_BYTES == 32
#define ST_CONVERTS_HALVES 1
#define st_load_halves(at) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(at)))
#define st_store_halves(at, v) _mm_storeu_si128((__m128i *)(at), _mm256_cvtps_ph(v, 0))
#elif defined(__aarch64__)
#define ST_CONVERTS_HALVES 1
#define st_load_halves(at) ((st_bits)vcvt_f32_f16((float16x4_t)vld1_u8((const uint8_t *)(at))))
#define st_store_halves(at, v) vst1_u8((uint8_t *)(at), (uint8x8_t)vcvt_f16_f32((float32x4_t)(v)))
#else
#define ST_CONVERTS_HALVES 0
#define st_load_halves(at) st_zero()
#define st_store_halves(at, v) (void)(v)
#endif

#endif
