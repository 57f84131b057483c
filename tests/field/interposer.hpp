#pragma once

#include <cstddef>
#include <set>

/// This program stands in for libc's allocators and locks, to see and to fail the library's calls.
namespace weft::test::interposer {

/// After `granted` more allocations, the next `count` fail, on any thread.
void fail_allocations(long granted, long count);
bool has_failed_any();

/// What the library did on this thread while it was being recorded.
struct Record {
    std::size_t allocations = 0;
    std::set<const void*> locks;
};

/// Null ends the recording.
void record_into(Record* record);

} // namespace weft::test::interposer
