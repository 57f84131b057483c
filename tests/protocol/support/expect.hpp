#pragma once

#include "tests/support/rdma.hpp"

#include <ucs/type/status.h>

#include <chrono>
#include <cstddef>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>

/// Lets assertions show a status by name.
inline std::ostream& operator<<(std::ostream& out, ucs_status_t status) {
    return out << ucs_status_string(status);
}

namespace weft::test {

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::size_t GiB = 1024 * MiB;

/// The longest that any wait lasts. It only turns a hang into a failure.
inline const std::chrono::seconds time_limit{rdma_under_test().empty() ? 30 : 240};

/// An assertion for fixtures, threads and child processes, where Catch's can't be used.
inline void expect(bool condition, std::string_view what, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
    if (!condition)
        throw std::runtime_error(file + (':' + std::to_string(line)) + ": expected " +
                                 std::string(what));
}

inline void expect_ok(ucs_status_t status, const char* file = __builtin_FILE(),
                      int line = __builtin_LINE()) {
    if (status != UCS_OK)
        expect(false, std::string("success, but got: ") + ucs_status_string(status), file, line);
}

} // namespace weft::test
