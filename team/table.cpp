#include "team/table.hpp"

#include "team/wire.hpp"
#include "ucs/config/text.hpp"
#include "ucs/error.hpp"

#include <netdb.h>

#include <charconv>
#include <memory>
#include <set>

namespace weft::team {

namespace {

using ucs::net::SocketAddress;

template <class Number>
std::optional<Number> whole_number(std::string_view text) noexcept {
    Number number{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::vector<SocketAddress> look_up(const std::string& host, std::uint16_t port, int flags) {
    const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    if (::getaddrinfo(host == "localhost" ? "127.0.0.1" : host.c_str(), nullptr, &hints, &first) !=
        0)
        return {};
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
    std::vector<SocketAddress> found;
    for (const addrinfo* next = first; next != nullptr; next = next->ai_next)
        if (const auto address = SocketAddress::from(next->ai_addr, next->ai_addrlen))
            found.push_back(address->with_port(port));
    return found;
}

/// Splits at commas, semicolons and blanks, but for those around an equals sign. Comments go.
std::vector<std::string> entries_of(std::string_view text) {
    std::vector<std::string> entries;
    if (text.starts_with("\xef\xbb\xbf"))
        text.remove_prefix(3);
    for (bool apart = true; !text.empty();) {
        const char letter = text.front();
        if (letter == '#')
            ucs::config::take_until(text, '\n');
        else
            text.remove_prefix(1);
        if (std::string_view(",; \t\r\n#").find(letter) != std::string_view::npos) {
            apart = true;
            continue;
        }
        if (entries.empty() || (apart && letter != '=' && !entries.back().ends_with('=')))
            entries.emplace_back();
        entries.back() += letter;
        apart = false;
    }
    return entries;
}

} // namespace

HostPort HostPort::parse(std::string_view text) {
    text = ucs::config::unquoted(text);
    const std::size_t colon = text.rfind(':');
    std::string_view name = text.substr(0, colon);
    const bool bracketed = name.starts_with('[') && name.ends_with(']');
    if (bracketed)
        name = name.substr(1, name.size() - 2);
    const auto number = colon != std::string_view::npos
                            ? whole_number<std::uint16_t>(text.substr(colon + 1))
                            : std::nullopt;
    if (!number || *number == 0 || name.empty() ||
        name.find_first_of(bracketed ? "[]" : "[]:") != std::string_view::npos)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "{} is not an address; write host:port or [IPv6]:port, with a port from 1 "
                         "to 65535",
                         ucs::quoted(text));
    return {ucs::config::lower_case(name), *number};
}

bool HostPort::is_loopback() const {
    const std::vector<SocketAddress> literal = look_up(host, port, AI_NUMERICHOST);
    if (literal.empty())
        return false;
    const std::span<const std::byte> ip = literal.front().ip();
    return ip.size() == 4 ? ip[0] == std::byte{127}
                          : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

std::vector<SocketAddress> HostPort::resolve() const {
    return look_up(host, port, 0);
}

std::vector<SocketAddress> HostPort::to_listen_on() const {
    if (std::vector literal = look_up(host, port, AI_NUMERICHOST); !literal.empty())
        return literal;
    const std::array<std::byte, sizeof(in6_addr)> any{};
    return {{any, port}, {std::span(any).first(sizeof(in_addr)), port}};
}

std::string HostPort::to_string() const {
    const bool bracketed = host.find(':') != std::string::npos;
    return ucs::format("{}{}{}:{}", bracketed ? "[" : "", ucs::printable(host),
                       bracketed ? "]" : "", port);
}

Table parse_table(std::string_view text) {
    Table table;
    std::set<std::string> sites;
    for (const std::string& entry : entries_of(ucs::config::unquoted(text))) {
        std::string_view address = entry;
        const auto id = whole_number<weft_member_t>(ucs::config::take_until(address, '='));
        if (!id || *id == WEFT_ANY_MEMBER)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "the table has {}; write each member as id=host:port, with an id "
                             "below {}",
                             ucs::quoted(entry), WEFT_ANY_MEMBER);
        const HostPort host_port = HostPort::parse(address);
        if (!table.emplace(*id, host_port).second || !sites.insert(host_port.to_string()).second)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "the table has the id or the address of {} twice; give each member "
                             "its own",
                             ucs::quoted(entry));
        if (table.size() > most_members)
            throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT, "the table has more than {} members",
                             most_members);
    }
    return table;
}

} // namespace weft::team
