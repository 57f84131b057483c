#pragma once

#include "tools/run/environment.hpp"

#include <array>

namespace weft::run {

/// Every variable that the functions below may set.
inline constexpr std::array client_variables{"OMPI_MCA_pml",
                                             "OMPI_MCA_osc",
                                             "OMPI_MCA_opal_common_ucx_tls",
                                             "OMPI_MCA_opal_common_ucx_devices",
                                             "MPIR_CVAR_CH4_NETMOD",
                                             "I_MPI_OFI_PROVIDER",
                                             "I_MPI_FABRICS",
                                             "FI_MLX_TLS",
                                             "FI_MLX_DEVICES",
                                             "MPIR_CVAR_CH4_OFI_ENABLE_RMA",
                                             "MPIR_CVAR_NOLOCAL"};

/// Sets the variables that make Open MPI choose its UCX layer, except those that the user has set,
/// in the environment or on the launcher's command line.
void configure_open_mpi(const Command& command, Warnings& warnings);

/// The same for MPICH. From version 5 it serves ranks on one host itself, unless `all_traffic`
/// makes it take each rank for a host of its own.
void configure_mpich(const Command& command, bool all_traffic, Warnings& warnings);

/// The same for Intel MPI, which reaches UCP through the `mlx` provider of its own libfabric.
void configure_intel_mpi(const Command& command, Warnings& warnings);

/// Whether a launcher started this process as a rank other than the first.
bool is_later_rank();

} // namespace weft::run
