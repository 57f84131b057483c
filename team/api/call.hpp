#pragma once

#include "team/team.hpp"
#include "ucs/c_api.hpp"

#include <mutex>

namespace weft::team {

/// Runs the body of an API function, and turns what it throws into one message and a status.
/// `body` may give a status of its own.
template <class Body>
[[gnu::always_inline]] inline Status api_call(const char* function, Body&& body) noexcept {
    Status status = UCS_OK;
    const Status thrown = ucs::catching(function, [&] {
        try {
            if constexpr (std::is_void_v<decltype(body())>)
                body();
            else
                status = body();
        } catch (const UcpError& error) {
            status = error.status();
        }
    });
    return thrown != UCS_OK ? thrown : status;
}

/// The same, with a team under its lock.
template <class Body>
[[gnu::always_inline]] inline Status with_team(const char* function, weft_team_h handle,
                                               Body&& body) noexcept {
    return api_call(function, [&] {
        ucs::require(handle, "team");
        Team& team = Team::from(handle);
        const std::lock_guard lock(team);
        return body(team);
    });
}

} // namespace weft::team
