#pragma once

#include "ucp/route/address.hpp"
#include "ucp/team/sodium_module.h"
#include "ucp/team/wire.hpp"
#include "ucs/fd.hpp"

namespace weft::ucp::team {

/// One end of a socket over which a **caller** gets the worker address of a **guest**, a member
/// that is waiting to be let in. Whoever has that address can reach the guest's memory.
///
/// 1. Each sends a greeting with a fresh challenge.
/// 2. The caller says whom it wants.
/// 3. The guest gives its address, or says why not.
///
/// With a secret, the last two are encrypted and bound to both challenges, so they prove that
/// their sender knows it, and can't be replayed.
class Handshake {
public:
    /// Throws `ucs::Error` if a secret can't be used.
    static void prepare(std::string_view secret);

    /// A guest has an `address`, and `id` is its own. The secret and the address outlive this.
    Handshake(ucs::Fd socket, std::string_view secret, weft_member_t id, ucs::Bytes address = {});

    int fd() const noexcept { return socket_.get(); }

    enum class Progress { waiting, done, hung_up };

    /// Goes as far as it can without waiting. Throws `ucs::Error` if one side refuses the other.
    Progress step();

    /// For a caller that is done.
    std::vector<std::byte> guest_address() const;

private:
    struct Greeting {
        static constexpr std::array<char, 4> expected_magic{'W', 'T', 'E', 'M'};

        std::array<char, 4> magic = expected_magic;
        std::uint32_t version = team_version; ///< the layout up to here holds for every version
        std::uint64_t has_secret = 0;
        std::array<std::byte, WEFT_SEAL_NONCE_SIZE> challenge{};
    };

    struct Sealed {
        enum Refusal : std::uint64_t { none, other_secret, other_id };

        struct {
            weft_member_t id;
            std::uint32_t address_size;
            std::array<std::byte, Address::max_size> address;
        } text;
        std::array<std::byte, WEFT_SEAL_TAG_SIZE> tag;
        std::uint64_t refusal;
    };

    enum class Stage { connecting, greeting, sealed };

    bool is_guest() const noexcept { return !address_.empty(); }
    void check_greeting() const;
    bool send_sealed(Sealed::Refusal refusal);
    bool open_sealed();
    Progress answer_caller();
    Progress hear_guest();

    ucs::Fd socket_;
    std::string_view secret_;
    weft_member_t id_;
    ucs::Bytes address_;
    Stage stage_ = Stage::connecting;
    Greeting ours_;
    Greeting theirs_;
    Sealed received_{};
    std::size_t filled_ = 0;
};

} // namespace weft::ucp::team
