#include "ucp/abi/clients.hpp"

#include "ucp/abi/translate.hpp"

#include <cstdlib>

namespace weft::ucp::abi {

namespace {

/// MPICH and the libraries built from it give no prefix. They are known by what they ask for.
bool is_mpich(const ucp_params_t& params) noexcept {
    constexpr std::uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
    constexpr std::uint64_t fields =
        UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
    return (params.field_mask & fields) == fields && (params.features & features) == features;
}

} // namespace

StatusChecks status_checks_of(std::string_view prefix, const ucp_params_t& params) noexcept {
    // Its puts, gets and atomics return nothing, so it goes on after any error.
    if (prefix == "OSHMEM")
        return StatusChecks::none;
    // Open MPI's callbacks drop the status of buffered sends and of windows' transfers. MPICH's
    // take every status but cancellation and truncation for success.
    if (prefix == "MPI" || is_mpich(params))
        return StatusChecks::polled;
    return StatusChecks::all;
}

std::size_t processes_on_host(const ucp_params_t& params) noexcept {
    if ((params.field_mask & UCP_PARAM_FIELD_ESTIMATED_NUM_PPN) != 0)
        return params.estimated_num_ppn;
    // MPICH gives no estimate, but Hydra tells each rank.
    const char* ranks = std::getenv("MPI_LOCALNRANKS");
    return ranks != nullptr ? std::strtoul(ranks, nullptr, 10) : 1;
}

} // namespace weft::ucp::abi
