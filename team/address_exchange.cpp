#include "team/address_exchange.hpp"

#include "ucs/host.hpp"
#include "ucs/installation.hpp"
#include "ucs/net/peer_user.hpp"

#include <poll.h>

#include <algorithm>
#include <bit>
#include <cassert>

namespace weft::team {

namespace {

using Read = ucs::net::Handshake::Read;

const weft_sodium& sodium() {
    return *static_cast<const weft_sodium*>(
        ucs::installation::load_module("team/libweft_sodium.so", WEFT_SODIUM_TABLE,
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

ucs::Error other_user() {
    return {UCS_ERR_REJECTED, "it belongs to another user; choose another port, or give every "
                              "member a secret to let users share a team"};
}

/// Nothing if the other side has hung up, since a closed socket has no owner.
std::optional<bool> is_same_user(int socket) {
    if (const std::optional<uid_t> user = ucs::net::peer_user(socket))
        return *user == ::geteuid();
    if (pollfd ended{socket, POLLRDHUP, 0}; ::poll(&ended, 1, 0) != 0)
        return std::nullopt;
    throw ucs::Error(
        UCS_ERR_REJECTED,
        "the kernel doesn't tell which user it belongs to; give every member a secret");
}

template <std::size_t Size>
std::array<std::byte, Size> random_bytes() {
    std::array<std::uint64_t, Size / sizeof(std::uint64_t)> words{};
    std::ranges::generate(words, [] { return ucs::random_id(); });
    return std::bit_cast<std::array<std::byte, Size>>(words);
}

} // namespace

SecretKey SecretKey::derive(std::string_view secret, const Salt& salt) {
    SecretKey key{salt};
    if (!sodium().derive(secret.data(), secret.size(), salt.data(), key.bytes.data()))
        throw ucs::Error(UCS_ERR_NO_MEMORY,
                         "hashing the team's secret failed; it needs 19 MiB of memory");
    return key;
}

SecretKey SecretKey::with_new_salt(std::string_view secret) {
    return derive(secret, random_bytes<WEFT_SEAL_SALT_SIZE>());
}

void AddressExchange::prepare(std::string_view secret) {
    if (!secret.empty())
        sodium();
}

AddressExchange::AddressExchange(Proof proof, weft_member_t id, ucs::Bytes address)
    : proof_(proof), id_(id),
      address_(address), ours_{.has_secret = proof == Proof::secret ? 1U : 0U,
                               .challenge = random_bytes<WEFT_SEAL_NONCE_SIZE>()} {}

AddressExchange::Progress AddressExchange::step(ucs::net::Handshake& handshake) {
    if (state_ == State::connecting) {
        if (!handshake.send_greeting(ours_))
            return errno == EAGAIN ? Progress::waiting : Progress::hung_up;
        state_ = State::awaiting_greeting;
    }
    if (state_ == State::awaiting_greeting) {
        if (const Progress progress = read_greeting(handshake); progress != Progress::done)
            return progress;
        if (!is_guest() && !send_sealed(handshake, Sealed::none))
            return Progress::hung_up;
        state_ = State::awaiting_sealed;
    }
    if (state_ == State::awaiting_sealed) {
        if (const Read read = handshake.read(received_); read != Read::whole)
            return read == Read::partial ? Progress::waiting : Progress::hung_up;
        state_ = State::has_sealed;
    }
    return is_guest() ? answer_caller(handshake) : check_answer();
}

/// Gives `done` once the greeting is whole and acceptable.
AddressExchange::Progress AddressExchange::read_greeting(ucs::net::Handshake& handshake) {
    switch (handshake.read_greeting(theirs_)) {
    case Read::partial: return Progress::waiting;
    case Read::ended: return Progress::hung_up;
    case Read::foreign:
        throw ucs::Error(UCS_ERR_UNREACHABLE, "it is no member of a team; check the port");
    case Read::other_version:
        throw ucs::Error(UCS_ERR_UNSUPPORTED,
                         "it speaks team version {}, and Weft " WEFT_VERSION " speaks {}; run the "
                         "same version of Weft in every process",
                         handshake.peer_version(), team_version);
    case Read::whole: break;
    }
    // A socket that connects to a free port of its own host now and then reaches itself.
    if (theirs_.challenge == ours_.challenge)
        return Progress::hung_up;
    if (theirs_.has_secret != ours_.has_secret)
        throw other_secret();
    if (is_guest() || proof_ != Proof::same_user)
        return Progress::done;
    const std::optional<bool> same = is_same_user(handshake.fd());
    if (same && !*same)
        throw other_user();
    return same ? Progress::done : Progress::hung_up;
}

bool AddressExchange::send_sealed(const ucs::net::Handshake& handshake, Sealed::Refusal refusal) {
    Sealed record{.refusal = refusal};
    if (refusal == Sealed::none) {
        record.text = {id_, static_cast<std::uint32_t>(address_.size()), {}};
        std::ranges::copy(address_, record.text.address.begin());
    }
    if (refusal == Sealed::none && proof_ == Proof::secret) {
        const SealContext context{theirs_.challenge, is_guest()};
        const weft_seal seal{key_.value().bytes.data(), &ours_.challenge, &context, sizeof context};
        record.salt = key_->salt;
        if (!sodium().seal(&seal, &record.text, sizeof record.text, &record.tag))
            throw ucs::Error(UCS_ERR_IO_ERROR, "libsodium failed to encrypt");
    }
    return handshake.send(record);
}

bool AddressExchange::open_sealed() {
    if (proof_ != Proof::secret)
        return true;
    const SealContext context{ours_.challenge, !is_guest()};
    const weft_seal seal{key_.value().bytes.data(), &theirs_.challenge, &context, sizeof context};
    return sodium().open(&seal, &received_.text, sizeof received_.text, &received_.tag);
}

AddressExchange::Progress AddressExchange::answer_caller(const ucs::net::Handshake& handshake) {
    if (proof_ == Proof::secret && !key_)
        return Progress::needs_key;
    const std::optional<bool> same =
        proof_ == Proof::same_user ? is_same_user(handshake.fd()) : true;
    if (!same)
        return Progress::hung_up;
    if (!*same) {
        send_sealed(handshake, Sealed::other_user);
        throw other_user();
    }
    if (!open_sealed()) {
        send_sealed(handshake, Sealed::other_secret);
        throw other_secret();
    }
    if (received_.text.id != id_) {
        send_sealed(handshake, Sealed::other_id);
        throw ucs::Error(UCS_ERR_REJECTED, "it wants member {} here; give all the same table",
                         received_.text.id);
    }
    return send_sealed(handshake, Sealed::none) ? Progress::done : Progress::hung_up;
}

AddressExchange::Progress AddressExchange::check_answer() {
    if (received_.refusal == Sealed::other_id)
        throw ucs::Error(UCS_ERR_REJECTED, "it has another id; give all the same table");
    if (received_.refusal == Sealed::other_user)
        throw other_user();
    if (received_.refusal != Sealed::none || !open_sealed())
        throw other_secret();
    return Progress::done;
}

std::vector<std::byte> AddressExchange::guest_address() const {
    assert(!is_guest() && state_ == State::has_sealed);
    const auto& address = received_.text.address;
    return {address.begin(),
            address.begin() + std::min<std::size_t>(received_.text.address_size, address.size())};
}

} // namespace weft::team
