#pragma once

#include "tools/run/environment.hpp"

namespace weft::run {

bool is_open_mpi_launcher(const Command& command);

/// The value after `--mca PARAMETER`, if the command is such a launcher and has one.
std::string* find_mca_argument(Command& command, std::string_view parameter);

/// Sets the variables that make Open MPI choose its UCX layer, except those that the user has set,
/// in the environment or on the launcher's command line.
void configure_open_mpi(Command& command, Warnings& warnings);

/// The same for MPICH. From version 5 it serves ranks on one host itself, unless `all_traffic`
/// makes it take each rank for a host of its own.
void configure_mpich(bool all_traffic, Warnings& warnings);

/// Whether a launcher started this process as a rank other than the first.
bool is_later_rank();

} // namespace weft::run
