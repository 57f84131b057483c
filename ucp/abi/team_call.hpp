#pragma once

#include "ucp/abi/translate.hpp"
#include "ucp/team/team.hpp"

namespace weft::ucp::abi {

/// Runs `body` with a team under its lock, as `catching` does. It may give a status of its own.
template <class Body>
[[gnu::always_inline]] inline Status with_team(const char* function, weft_team_h handle,
                                               Body&& body) noexcept {
    Status status = UCS_OK;
    const Status thrown = catching(function, [&] {
        if (handle == nullptr) [[unlikely]]
            require(handle, "team");
        team::Team& team = team::Team::from(handle);
        const std::lock_guard lock(team);
        if constexpr (std::is_void_v<decltype(body(team))>)
            body(team);
        else
            status = body(team);
    });
    return thrown != UCS_OK ? thrown : status;
}

} // namespace weft::ucp::abi
