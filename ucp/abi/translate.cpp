#include "ucp/abi/translate.hpp"

#include <cstdlib>

namespace weft::ucp::abi {

ucs::net::SocketAddress socket_address(const ucs_sock_addr_t& given, const char* name) {
    // Some clients give the length of a `sockaddr` for every family.
    const std::size_t size =
        given.addrlen == sizeof(sockaddr) ? sizeof(sockaddr_in6) : std::size_t{given.addrlen};
    if (const auto address = ucs::net::SocketAddress::from(given.addr, size))
        return *address;
    throw ucs::Error(UCS_ERR_INVALID_PARAM,
                     "{} is not an IPv4 or IPv6 address; set its field, `addr` and `addrlen`",
                     name);
}

Status unsupported(const char* function) noexcept {
    catching(function, [&] {
        ucs::log::warn_once(ucs::format("{} is not supported by Weft " WEFT_VERSION, function));
    });
    return UCS_ERR_UNSUPPORTED;
}

void* copy_for_client(ucs::Bytes bytes, std::size_t size) {
    void* copy = std::calloc(1, size);
    if (copy == nullptr)
        throw std::bad_alloc();
    return std::memcpy(copy, bytes.data(), bytes.size());
}

void copy_name(std::span<char> target, std::string_view name) noexcept {
    if (!target.empty())
        target[name.copy(target.data(), target.size() - 1)] = '\0';
}

void print_info(std::FILE* stream, const std::vector<std::string>& lines) {
    require(stream, "stream");
    std::fputs("#\n", stream);
    for (const std::string& line : lines)
        std::fprintf(stream, "# %s\n", line.c_str());
    std::fputs("#\n", stream);
}

} // namespace weft::ucp::abi
