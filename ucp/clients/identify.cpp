#include "ucp/clients/identify.hpp"

#include <cstdlib>

namespace weft::ucp {

namespace {

/// A library that calls UCP, and what its source shows it to rely on.
struct Client {
    std::string_view prefix; ///< of its configuration; if empty, it is known by what it asks for
    std::uint64_t fields;
    std::uint64_t features;
    bool asks_for_no_more; ///< than those fields and features
    ClientTraits traits;

    bool matches(std::string_view given, const ucp_params_t& params) const noexcept {
        if (!prefix.empty())
            return given == prefix;
        if (asks_for_no_more)
            return params.field_mask == fields && params.features == features;
        return (params.field_mask & fields) == fields && (params.features & features) == features;
    }
};

constexpr Client clients[] = {
    // OpenSHMEM's puts, gets and atomics return nothing, so it goes on after any error.
    {.prefix = "OSHMEM", .traits = {StatusChecks::none, false}},
    // Open MPI's callbacks drop the status of buffered sends and of windows' transfers.
    {.prefix = "MPI", .traits = {StatusChecks::polled, true, {{40, 24}, {20, 20}, {0, 20}}}},
    // The callbacks of MPICH, and of the libraries built from it, take every status but
    // cancellation and truncation for success.
    {.fields = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_INIT |
               UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
     .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA,
     .traits = {StatusChecks::polled, true, {{0, 32}, {32, 16}, {48, 16}}}},
    // UCXX's waiting loops sleep once for each request, even for one that has ended. On UCX the
    // timer for keepalives ends such a sleep. UCXX also describes a get by querying its request.
    {.fields = UCP_PARAM_FIELD_FEATURES,
     .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP | UCP_FEATURE_STREAM | UCP_FEATURE_AM |
                 UCP_FEATURE_RMA,
     .asks_for_no_more = true,
     .traits = {.queries_gets = true, .longest_sleep = std::chrono::seconds(1)}},
};

} // namespace

ClientTraits traits_of(std::string_view prefix, const ucp_params_t& params) noexcept {
    for (const Client& client : clients)
        if (client.matches(prefix, params))
            return client.traits;
    return {};
}

std::size_t processes_on_host(const ucp_params_t& params) noexcept {
    if ((params.field_mask & UCP_PARAM_FIELD_ESTIMATED_NUM_PPN) != 0)
        return params.estimated_num_ppn;
    // MPICH gives no estimate, but Hydra tells each rank.
    const char* ranks = std::getenv("MPI_LOCALNRANKS");
    return ranks != nullptr ? std::strtoul(ranks, nullptr, 10) : 1;
}

} // namespace weft::ucp
