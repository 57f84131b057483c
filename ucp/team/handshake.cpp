#include "ucp/team/handshake.hpp"

#include "ucs/installation.hpp"
#include "ucs/net/socket.hpp"

#include <sys/random.h>

#include <algorithm>

namespace weft::ucp::team {

namespace {

const weft_sodium& sodium() {
    return *static_cast<const weft_sodium*>(
        ucs::installation::load_module("ucp/libweft_sodium.so", WEFT_SODIUM_TABLE,
                                       "a team's secret needs libsodium, so install that"));
}

/// The receiver's challenge, and which way the record goes.
struct SealContext {
    std::array<std::byte, WEFT_SEAL_NONCE_SIZE> challenge;
    bool from_guest;
};

ucs::Error other_secret() {
    return {UCS_ERR_REJECTED, "its secret is not ours; give every member the same"};
}

} // namespace

void Handshake::prepare(std::string_view secret) {
    if (!secret.empty())
        sodium();
}

Handshake::Handshake(ucs::Fd socket, std::string_view secret, weft_member_t id, ucs::Bytes address)
    : socket_(std::move(socket)), secret_(secret), id_(id), address_(address) {
    ours_.has_secret = secret.empty() ? 0 : 1;
    if (::getrandom(ours_.challenge.data(), ours_.challenge.size(), 0) !=
        std::ssize(ours_.challenge))
        throw ucs::Error(UCS_ERR_IO_ERROR, "getrandom failed: {}", ucs::errno_text(errno));
}

Handshake::Progress Handshake::step() {
    using ucs::net::Reading;
    const auto stopped = [](Reading reading) {
        return reading == Reading::ended ? Progress::hung_up : Progress::waiting;
    };
    if (stage_ == Stage::connecting) {
        if (!ucs::net::send_record(fd(), ucs::bytes_of(ours_)))
            return errno == EAGAIN ? Progress::waiting : Progress::hung_up;
        stage_ = Stage::greeting;
    }
    if (stage_ == Stage::greeting) {
        const Reading reading = ucs::net::read_record(fd(), theirs_, filled_);
        if (theirs_.magic != Greeting::expected_magic)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "it is no member of a team; check the port");
        if (reading != Reading::whole)
            return stopped(reading);
        // A call to a free port of one's own host now and then connects to itself.
        if (theirs_.challenge == ours_.challenge)
            return Progress::hung_up;
        check_greeting();
        if (!is_guest() && !send_sealed(Sealed::none))
            return Progress::hung_up;
        stage_ = Stage::sealed;
    }
    if (const Reading reading = ucs::net::read_record(fd(), received_, filled_);
        reading != Reading::whole)
        return stopped(reading);
    return is_guest() ? answer_caller() : hear_guest();
}

void Handshake::check_greeting() const {
    if (theirs_.version != team_version)
        throw ucs::Error(UCS_ERR_UNSUPPORTED,
                         "it speaks team version {}, and Weft " WEFT_VERSION " speaks {}; run the "
                         "same version of Weft in every process",
                         theirs_.version, team_version);
    if (theirs_.has_secret != ours_.has_secret)
        throw other_secret();
}

bool Handshake::send_sealed(Sealed::Refusal refusal) {
    Sealed record{.refusal = refusal};
    if (refusal == Sealed::none) {
        record.text = {id_, static_cast<std::uint32_t>(address_.size()), {}};
        std::ranges::copy(address_, record.text.address.begin());
        const SealContext context{theirs_.challenge, is_guest()};
        const weft_seal seal{secret_.data(), secret_.size(), &ours_.challenge, &context,
                             sizeof context};
        if (!secret_.empty() &&
            !sodium().seal(&seal, &record.text, sizeof record.text, &record.tag))
            throw ucs::Error(UCS_ERR_IO_ERROR, "libsodium can't be started");
    }
    return ucs::net::send_record(fd(), ucs::bytes_of(record));
}

bool Handshake::open_sealed() {
    const SealContext context{ours_.challenge, !is_guest()};
    const weft_seal seal{secret_.data(), secret_.size(), &theirs_.challenge, &context,
                         sizeof context};
    return secret_.empty() ||
           sodium().open(&seal, &received_.text, sizeof received_.text, &received_.tag);
}

Handshake::Progress Handshake::answer_caller() {
    if (!open_sealed()) {
        send_sealed(Sealed::other_secret);
        throw other_secret();
    }
    if (received_.text.id != id_) {
        send_sealed(Sealed::other_id);
        throw ucs::Error(UCS_ERR_REJECTED, "it wants member {} here; give all the same table",
                         received_.text.id);
    }
    return send_sealed(Sealed::none) ? Progress::done : Progress::hung_up;
}

Handshake::Progress Handshake::hear_guest() {
    if (received_.refusal == Sealed::other_id)
        throw ucs::Error(UCS_ERR_REJECTED, "it has another id; give all the same table");
    if (received_.refusal != Sealed::none || !open_sealed())
        throw other_secret();
    return Progress::done;
}

std::vector<std::byte> Handshake::guest_address() const {
    const auto& address = received_.text.address;
    return {address.begin(),
            address.begin() + std::min<std::size_t>(received_.text.address_size, address.size())};
}

} // namespace weft::ucp::team
