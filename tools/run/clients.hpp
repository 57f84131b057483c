#pragma once

#include "tools/run/environment.hpp"

#include <span>

namespace weft::run {

/// Sets the variables that make Open MPI choose its UCX layer, except those that the user has set,
/// in the environment or on the launcher's command line. `command` is only read.
void configure_open_mpi(std::span<char* const> command, Warnings& warnings);

/// The same for MPICH. From version 5 it serves ranks on one host itself, unless `all_traffic`
/// makes it take each rank for a host of its own.
void configure_mpich(bool all_traffic, Warnings& warnings);

/// Whether a launcher started this process as a rank other than the first.
bool is_later_rank();

} // namespace weft::run
