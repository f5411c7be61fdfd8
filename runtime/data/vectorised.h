#pragma once

// Compiles a function several times. The program's loader picks the widest vectors that the
// processor has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define RANKWISE_VECTORISED [[gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#else
#define RANKWISE_VECTORISED
#endif
