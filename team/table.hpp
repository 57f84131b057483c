#pragma once

#include "ucs/net/socket_address.hpp"

#include <weft/team.h>

#include <map>
#include <string_view>
#include <vector>

/// The members of a team without a launcher, as people write them. All throws `ucs::Error`.
namespace weft::team {

/// Where a member listens while it waits to be let in.
struct HostPort {
    static HostPort parse(std::string_view text);

    /// Only `localhost` and such addresses count: other names may differ from host to host.
    bool is_loopback() const;

    /// Empty if the name is unknown for now.
    std::vector<ucs::net::SocketAddress> resolve() const;

    /// In order of preference. A name is listened for on every interface.
    std::vector<ucs::net::SocketAddress> to_listen_on() const;

    std::string to_string() const;

    std::string host;
    std::uint16_t port = 0;
};

using Table = std::map<weft_member_t, HostPort>;

Table parse_table(std::string_view text);

} // namespace weft::team
