/* AddressSanitizer sees only the ends of what malloc gave, so under it we neither share nor reuse blocks. */
#if defined(__SANITIZE_ADDRESS__)
#define ST_CHECKS_ADDRESSES 1
#elif defined(__has_feature)
#define ST_CHECKS_ADDRESSES __has_feature(address_sanitizer)
#else
#define ST_CHECKS_ADDRESSES 0
#endif
