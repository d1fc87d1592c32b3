#include <sys/mman.h>

#include "core/backend.h"

// A large output is fresh from the operating system, and faulting it in 4 KiB at a time costs more
// than filling it. Huge pages are only advice: where they are off, nothing changes.
void engage::backend::prepare_memory([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const uintptr_t begin = (uintptr_t(data) + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = (uintptr_t(data) + bytes) & ~(kHugePage - 1);
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}
