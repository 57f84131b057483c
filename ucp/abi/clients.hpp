#pragma once

#include "ucp/loss.hpp"

#include <cstddef>
#include <string_view>

/// What Weft knows of the libraries that call it, from their sources.
namespace weft::ucp::abi {

/// `prefix` is the one that the client has read its configuration with.
StatusChecks status_checks_of(std::string_view prefix, const ucp_params_t& params) noexcept;

/// The client's estimate, or else its launcher's word, or else one.
std::size_t processes_on_host(const ucp_params_t& params) noexcept;

} // namespace weft::ucp::abi
