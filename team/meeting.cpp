#include "team/meeting.hpp"

#include "team/handshake.hpp"
#include "ucs/host.hpp"
#include "ucs/net/socket.hpp"

#include <poll.h>

#include <list>

namespace weft::team {

namespace {

using namespace std::chrono_literals;
using Progress = Handshake::Progress;

constexpr ucs::Duration between_calls = 20ms;

// After this, another of a name's addresses gets its turn.
constexpr ucs::Duration longest_call = 3s;

// Past this, the oldest stranger is dropped, so that silent ones can't keep a member out.
constexpr std::size_t most_visitors = 64;

// Guests hash the secret when they are called, so several are called at once.
constexpr std::size_t most_calls = 32;

constexpr ucs::Duration between_lookups = 500ms;

// Any stranger can ask for a hash, so each is followed by a rest of this many times its length.
constexpr int rest_per_hash = 4;

Proof proof_at(const Team& team, const Site& site) {
    if (!team.options().secret.empty())
        return Proof::secret;
    return site.is_loopback() ? Proof::same_user : Proof::none;
}

ucs::Fd listen_at(const Site& site) {
    const std::vector<ucs::net::SocketAddress> choices = site.to_listen_on();
    for (std::size_t i = 0;; ++i) {
        try {
            return ucs::net::listen_on(choices[i]);
        } catch (const ucs::Error& error) {
            if (i + 1 == choices.size() || error.status() == UCS_ERR_BUSY)
                throw;
        }
    }
}

/// A name service may take seconds.
std::vector<ucs::net::SocketAddress> resolve_unlocked(Team& team, const Site& site) {
    struct Relock {
        ~Relock() { owner.lock(); }
        Team& owner;
    };
    team.unlock();
    const Relock relock{team};
    return site.resolve();
}

/// The attempts to reach one guest.
class GuestCall {
public:
    GuestCall(Team& team, weft_member_t id, const Site& site) noexcept
        : team_(team), id_(id), site_(site) {}

    int fd() const noexcept { return handshake_ ? handshake_->fd() : -1; }

    /// Goes as far as it can without waiting. Gives the entry once the guest has answered.
    std::optional<Roster::Entry> step() {
        try {
            if (!handshake_ && ucs::now() >= next_step_)
                connect();
            return handshake_ ? shake_hands() : std::nullopt;
        } catch (const ucs::net::Shortage& shortage) {
            pause(shortage.what());
            return std::nullopt;
        } catch (const ucs::Error& error) {
            throw ucs::Error(error.status(), "calling member {} at {}: {}", id_, site_.to_string(),
                             error.what());
        }
    }

    ucs::Error time_out() const {
        return {UCS_ERR_TIMED_OUT,
                "member {} at {} has not come in time ({}); start it, check its address and "
                "firewall, or raise the time limit",
                id_, site_.to_string(), trouble_};
    }

private:
    void connect() {
        if (ucs::now() >= next_lookup_) {
            addresses_ = resolve_unlocked(team_, site_);
            next_lookup_ = ucs::now() + between_lookups;
        }
        if (addresses_.empty())
            return pause("the name is unknown");
        const Proof proof = proof_at(team_, site_);
        const SecretKey* key = proof == Proof::secret ? &team_.callers_key() : nullptr;
        int error = 0;
        ucs::Fd socket =
            ucs::net::start_connecting({}, addresses_[attempts_++ % addresses_.size()], error);
        if (error != 0)
            return pause(ucs::errno_text(error));
        handshake_.emplace(std::move(socket), proof, id_);
        if (key != nullptr)
            handshake_->set_key(*key);
        next_step_ = ucs::now() + longest_call;
    }

    std::optional<Roster::Entry> shake_hands() {
        const Progress progress = handshake_->step();
        if (progress == Progress::done)
            return Roster::Entry{id_, handshake_->guest_address()};
        if (progress == Progress::hung_up)
            pause(errno != 0 ? ucs::errno_text(errno) : "no answer");
        else if (ucs::now() >= next_step_)
            pause("no answer");
        return std::nullopt;
    }

    void pause(std::string trouble) {
        trouble_ = std::move(trouble);
        handshake_.reset();
        next_step_ = ucs::now() + between_calls;
    }

    Team& team_;
    weft_member_t id_;
    const Site& site_;
    std::vector<ucs::net::SocketAddress> addresses_;
    std::size_t attempts_ = 0;
    ucs::Time next_lookup_{};
    ucs::Time next_step_{}; ///< when the pause ends, or the handshake is given up
    std::optional<Handshake> handshake_;
    std::string trouble_ = "no answer";
};

/// Hashes the secret for one of the visitors, and gives the time for which no other may have that
/// done. It is picked at random, so that no order of arrival keeps a member out.
ucs::Duration derive_key_for_one(const Team& team, std::span<Handshake* const> visitors) {
    const ucs::Time start = ucs::now();
    Handshake& visitor = *visitors[ucs::random_id() % visitors.size()];
    visitor.set_key(SecretKey::derive(team.options().secret, visitor.callers_salt()));
    return rest_per_hash * (ucs::now() - start);
}

} // namespace

std::optional<std::vector<Roster::Entry>> call_guests(Team& team, const Table& guests,
                                                      ucs::Time deadline,
                                                      const std::function<bool()>& needless) {
    std::vector<Roster::Entry> entries;
    std::list<GuestCall> calls;
    for (auto next = guests.begin();; team.nap(calls.empty() ? -1 : calls.front().fd(), POLLIN)) {
        for (; next != guests.end() && calls.size() < most_calls; ++next)
            calls.emplace_back(team, next->first, next->second);
        calls.remove_if([&](GuestCall& call) {
            std::optional<Roster::Entry> entry = call.step();
            if (entry)
                entries.push_back(std::move(*entry));
            return entry.has_value();
        });
        if (entries.size() == guests.size())
            break;
        if (needless())
            return std::nullopt;
        if (!calls.empty() && ucs::now() >= deadline)
            throw calls.front().time_out();
    }
    std::ranges::sort(entries, {}, &Roster::Entry::id);
    return entries;
}

std::vector<Roster::Entry> await_roster(Team& team, weft_member_t id, const Site& site,
                                        ucs::Time deadline) {
    const ucs::Fd listener = listen_at(site);
    const Proof proof = proof_at(team, site);
    std::list<Handshake> visitors;
    std::string trouble = "nobody has called; start the others";
    ucs::Time next_hash{};
    for (int awaited = -1; ucs::now() < deadline; team.nap(awaited, POLLIN)) {
        if (std::optional roster = team.roster.take_roster())
            return std::move(*roster);
        awaited = listener.get();
        try {
            if (ucs::Fd socket = ucs::net::accept_from(listener.get()))
                visitors.emplace_back(std::move(socket), proof, id, team.roster.self().address);
        } catch (const ucs::net::Shortage& shortage) {
            trouble = shortage.what();
            awaited = -1;
        }
        if (visitors.size() > most_visitors)
            visitors.pop_front();
        std::vector<Handshake*> keyless;
        visitors.remove_if([&](Handshake& visitor) {
            try {
                const Progress progress = visitor.step();
                if (progress == Progress::done)
                    trouble = "the member that called has sent no roster; see its log";
                else if (progress == Progress::needs_key)
                    keyless.push_back(&visitor);
                else if (progress == Progress::waiting)
                    awaited = visitor.fd();
                return progress == Progress::done || progress == Progress::hung_up;
            } catch (const ucs::Error& error) {
                trouble = ucs::format("a caller was refused: {}", error.what());
                return true;
            }
        });
        if (!keyless.empty() && ucs::now() >= next_hash) {
            const ucs::Duration rest = derive_key_for_one(team, keyless);
            next_hash = ucs::now() + rest;
        }
    }
    throw ucs::Error(UCS_ERR_TIMED_OUT, "member {} has waited at {} until its time limit: {}", id,
                     site.to_string(), trouble);
}

} // namespace weft::team
