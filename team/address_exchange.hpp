#pragma once

#include "team/sodium_module.h"
#include "team/wire.hpp"
#include "ucs/net/handshake.hpp"

#include <weft/runtime.h>

#include <array>
#include <string_view>

namespace weft::team {

/// A team's secret, hashed with a salt by Argon2id.
struct SecretKey {
    using Salt = std::array<std::byte, WEFT_SEAL_SALT_SIZE>;

    /// Both take some tens of milliseconds, and throw `ucs::Error`.
    static SecretKey derive(std::string_view secret, const Salt& salt);
    static SecretKey with_new_salt(std::string_view secret);

    Salt salt{};
    std::array<std::byte, WEFT_SEAL_KEY_SIZE> bytes{};
};

/// What each side of a handshake demands of the other.
enum class Proof { none, same_user, secret };

constexpr ucs::net::Preamble team_preamble{{'W', 'T', 'E', 'M'}, team_version};

/// One side of the handshake by which a **caller** gets the worker address of a **guest**, a member
/// that is waiting to be let in. Whoever has that address can reach the guest's memory.
///
/// 1. Each sends a greeting with a fresh challenge.
/// 2. The caller says whom it wants.
/// 3. The guest gives its address, or says why not.
///
/// With a secret, the last two are encrypted and bound to both challenges, so they prove that
/// their sender knows it, and can't be replayed. The caller chooses the salt: it is the first to
/// send something that guesses can be tried against, so no impostor may prepare for that.
class AddressExchange {
public:
    /// Throws `ucs::Error` if a secret can't be used.
    static void prepare(std::string_view secret);

    /// A guest has an `address`, which outlives this, and `id` is its own.
    AddressExchange(Proof proof, weft_member_t id, ucs::Bytes address = {});

    /// With a secret, a caller has its key before the first step. A guest gets it on `needs_key`,
    /// for the caller's salt.
    void set_key(const SecretKey& key) noexcept { key_ = key; }
    const SecretKey::Salt& callers_salt() const noexcept { return received_.salt; }

    enum class Progress { waiting, needs_key, done, hung_up };

    /// Goes as far as it can without waiting. Throws `ucs::Error` if one side refuses the other.
    /// It may be called again only after `waiting` or `needs_key`.
    Progress step(ucs::net::Handshake& handshake);

    /// For a caller that is done.
    std::vector<std::byte> guest_address() const;

private:
    struct Greeting {
        std::uint64_t has_secret = 0;
        std::array<std::byte, WEFT_SEAL_NONCE_SIZE> challenge{};
    };

    struct Sealed {
        enum Refusal : std::uint64_t { none, other_secret, other_id, other_user };

        struct {
            weft_member_t id;
            std::uint32_t address_size;
            std::array<std::byte, WEFT_MAX_ADDRESS_SIZE> address;
        } text;
        std::array<std::byte, WEFT_SEAL_TAG_SIZE> tag;
        SecretKey::Salt salt;
        std::uint64_t refusal;
    };

    /// Each state leads only to the next.
    enum class State { connecting, awaiting_greeting, awaiting_sealed, has_sealed };

    bool is_guest() const noexcept { return !address_.empty(); }
    Progress read_greeting(ucs::net::Handshake& handshake);
    bool send_sealed(const ucs::net::Handshake& handshake, Sealed::Refusal refusal);
    bool open_sealed();
    Progress answer_caller(const ucs::net::Handshake& handshake);
    Progress check_answer();

    Proof proof_;
    std::optional<SecretKey> key_;
    weft_member_t id_;
    ucs::Bytes address_;
    State state_ = State::connecting;
    Greeting ours_;
    Greeting theirs_;
    Sealed received_{};
};

} // namespace weft::team
