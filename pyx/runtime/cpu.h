/* Questions that only the CPU or the system can answer. Where neither does, the answer is 0. */
#ifndef ST_CPU_H
#define ST_CPU_H

#include <stdint.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#ifdef __x86_64__
#include <cpuid.h>
#define st_cpuid(leaf, part, r) ((void)__get_cpuid_count(leaf, part, r, r + 1, r + 2, r + 3))
static inline uint32_t st_saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#else
#define st_cpuid(leaf, part, r) ((void)0)
#define st_saved_registers() 0
#endif

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define st_has_arm_dot() (getauxval(AT_HWCAP) >> 20 & 1)
#elif defined(__aarch64__) && defined(__APPLE__)
#define st_has_arm_dot() 1
#else
#define st_has_arm_dot() 0
#endif

/* The size of the data cache at level 1, 2 or 3. */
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

#endif
