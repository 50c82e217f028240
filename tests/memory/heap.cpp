#include <coppice/detail/base/attempt.hpp>

#include <malloc.h>

#include <cstdlib>
#include <new>

#include "heap.hpp"

namespace heap = test::heap;

void* operator new(std::size_t size) {
    const long number = heap::allocations++;
    const bool fails = number >= heap::first_failure && number < heap::end_of_failures;
    void* const memory = fails ? nullptr : std::malloc(size);
    if (memory == nullptr) coppice::detail::throw_or_abort(std::bad_alloc());
    const long live = heap::live_bytes += static_cast<long>(malloc_usable_size(memory));
    if (live > heap::peak_bytes) heap::peak_bytes = live;
    return memory;
}

void operator delete(void* memory) noexcept {
    heap::live_bytes -= static_cast<long>(malloc_usable_size(memory));
    std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
