/* What the runtime needs and Cython cannot say: atomics and questions for the CPU. */
#ifndef ST_PLATFORM_H
#define ST_PLATFORM_H

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#define st_atomic_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define st_atomic_store(at, value) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_exchange(at, value) __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_replace(at, old, value) __sync_bool_compare_and_swap(at, old, value)

#ifdef __x86_64__
#define st_pause() __builtin_ia32_pause()
#define st_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define st_has_avx512()                                                         \
    (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && \
     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
#else
#define st_pause() __asm__ volatile("" ::: "memory")
#define st_has_avx2() 0
#define st_has_avx512() 0
#endif

/* The size of the data cache at level 1, 2 or 3; not positive if the system does not say. */
static inline int64_t st_cache_bytes(int level) {
#if defined(_SC_LEVEL1_DCACHE_SIZE)
    const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    return sysconf(names[level - 1]);
#elif defined(__APPLE__)
    const char *names[] = {"hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"};
    int64_t bytes = 0;
    size_t length = sizeof bytes;
    sysctlbyname(names[level - 1], &bytes, &length, NULL, 0);
    return bytes;
#else
    return 0;
#endif
}

#ifdef MADV_HUGEPAGE
#define st_advise_huge_pages(at, bytes) ((void)madvise(at, bytes, MADV_HUGEPAGE))
#else
#define st_advise_huge_pages(at, bytes) ((void)0)
#endif

#endif
