#pragma once

#include "tools/perftest/control.hpp"
#include "tools/perftest/table.hpp"

#include <span>

/// The leader decides what runs and prints the results, and the followers do as they are told.
/// Both give an exit status, and after an error leave their workers for the process's end.
namespace weft::perftest {

struct Plan {
    Job job;
    std::vector<std::pair<Test, std::size_t>> rows; ///< with their sizes
    std::optional<std::uint64_t> iterations;
    std::optional<std::uint64_t> warm_up;
    double seconds = 0.25; ///< of a row whose iterations are not given
    bool library_memory = true;
};

/// The first `local` ranks are on the leader's host, and the others on one more.
int lead(std::span<const Control> followers, unsigned local, const Plan& plan,
         const std::string& devices, Table table);

/// A follower that is `silent` leaves its errors to the leader.
int follow(const Control& control, const std::string& devices, bool silent);

void print_error(const std::string& what);

} // namespace weft::perftest
