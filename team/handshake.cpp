#include "team/handshake.hpp"

#include "ucs/host.hpp"
#include "ucs/installation.hpp"
#include "ucs/net/peer_user.hpp"
#include "ucs/net/socket.hpp"

#include <poll.h>

#include <algorithm>
#include <bit>

namespace weft::team {

namespace {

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

void Handshake::prepare(std::string_view secret) {
    if (!secret.empty())
        sodium();
}

Handshake::Handshake(ucs::Fd socket, Proof proof, weft_member_t id, ucs::Bytes address)
    : socket_(std::move(socket)), proof_(proof), id_(id),
      address_(address), ours_{.has_secret = proof == Proof::secret ? 1U : 0U,
                               .challenge = random_bytes<WEFT_SEAL_NONCE_SIZE>()} {}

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
        if (!is_guest() && proof_ == Proof::same_user) {
            const std::optional<bool> same = is_same_user();
            if (!same)
                return Progress::hung_up;
            if (!*same)
                throw other_user();
        }
        if (!is_guest() && !send_sealed(Sealed::none))
            return Progress::hung_up;
        stage_ = Stage::sealed;
    }
    if (stage_ == Stage::sealed) {
        if (const Reading reading = ucs::net::read_record(fd(), received_, filled_);
            reading != Reading::whole)
            return stopped(reading);
        stage_ = Stage::heard;
    }
    return is_guest() ? answer_caller() : hear_guest();
}

/// Nothing if the other side has hung up, since a closed socket has no owner.
std::optional<bool> Handshake::is_same_user() const {
    if (const std::optional<uid_t> user = ucs::net::peer_user(fd()))
        return *user == ::geteuid();
    if (pollfd ended{fd(), POLLRDHUP, 0}; ::poll(&ended, 1, 0) != 0)
        return std::nullopt;
    throw ucs::Error(
        UCS_ERR_REJECTED,
        "the kernel doesn't tell which user it belongs to; give every member a secret");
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
    }
    if (refusal == Sealed::none && proof_ == Proof::secret) {
        const SealContext context{theirs_.challenge, is_guest()};
        const weft_seal seal{key_.value().bytes.data(), &ours_.challenge, &context, sizeof context};
        record.salt = key_->salt;
        if (!sodium().seal(&seal, &record.text, sizeof record.text, &record.tag))
            throw ucs::Error(UCS_ERR_IO_ERROR, "libsodium failed to encrypt");
    }
    return ucs::net::send_record(fd(), ucs::bytes_of(record));
}

bool Handshake::open_sealed() {
    if (proof_ != Proof::secret)
        return true;
    const SealContext context{ours_.challenge, !is_guest()};
    const weft_seal seal{key_.value().bytes.data(), &theirs_.challenge, &context, sizeof context};
    return sodium().open(&seal, &received_.text, sizeof received_.text, &received_.tag);
}

Handshake::Progress Handshake::answer_caller() {
    if (proof_ == Proof::secret && !key_)
        return Progress::needs_key;
    const std::optional<bool> same = proof_ == Proof::same_user ? is_same_user() : true;
    if (!same)
        return Progress::hung_up;
    if (!*same) {
        send_sealed(Sealed::other_user);
        throw other_user();
    }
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
    if (received_.refusal == Sealed::other_user)
        throw other_user();
    if (received_.refusal != Sealed::none || !open_sealed())
        throw other_secret();
    return Progress::done;
}

std::vector<std::byte> Handshake::guest_address() const {
    const auto& address = received_.text.address;
    return {address.begin(),
            address.begin() + std::min<std::size_t>(received_.text.address_size, address.size())};
}

} // namespace weft::team
