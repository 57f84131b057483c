#include "ucp/team/meeting.hpp"

#include "ucp/team/handshake.hpp"
#include "ucs/net/socket.hpp"

#include <poll.h>

#include <list>

namespace weft::ucp::team {

namespace {

using namespace std::chrono_literals;
using Progress = Handshake::Progress;

constexpr ucs::Duration between_calls = 20ms;

// After this, another of a name's addresses gets its turn.
constexpr ucs::Duration longest_call = 3s;

// Past this, the oldest stranger is dropped, so that silent ones can't keep a member out.
constexpr std::size_t most_visitors = 64;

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

} // namespace

std::optional<Roster::Entry> call_guest(Team& team, weft_member_t id, const Site& site,
                                        ucs::Time deadline, const std::function<bool()>& needless) {
    std::string trouble;
    for (std::size_t attempt = 0; attempt == 0 || ucs::now() < deadline; ++attempt) {
        const std::vector<ucs::net::SocketAddress> addresses = resolve_unlocked(team, site);
        trouble = "the name is unknown";
        try {
            if (!addresses.empty()) {
                int error = 0;
                Handshake call(
                    ucs::net::start_connecting({}, addresses[attempt % addresses.size()], error),
                    team.options().secret, id);
                const ucs::Time end = std::min(deadline, ucs::now() + longest_call);
                Progress progress = error == 0 ? call.step() : Progress::hung_up;
                for (; progress == Progress::waiting && ucs::now() < end; progress = call.step())
                    team.nap(call.fd(), POLLIN);
                if (progress == Progress::done)
                    return Roster::Entry{id, call.guest_address()};
                error = error != 0 ? error : errno;
                trouble = progress == Progress::waiting || error == 0 ? "no answer"
                                                                      : ucs::errno_text(error);
            }
        } catch (const ucs::Error& error) {
            throw ucs::Error(error.status(), "calling member {} at {}: {}", id, site.to_string(),
                             error.what());
        }
        for (const ucs::Time end = ucs::now() + between_calls; ucs::now() < end; team.nap())
            if (needless())
                return std::nullopt;
    }
    throw ucs::Error(UCS_ERR_TIMED_OUT,
                     "member {} at {} has not come in time ({}); start it, check its address and "
                     "firewall, or raise the time limit",
                     id, site.to_string(), trouble);
}

std::vector<Roster::Entry> await_roster(Team& team, weft_member_t id, const Site& site,
                                        ucs::Time deadline) {
    const ucs::Fd listener = listen_at(site);
    std::list<Handshake> visitors;
    std::string trouble = "nobody has called; start the others";
    for (; ucs::now() < deadline;
         team.nap(visitors.empty() ? listener.get() : visitors.back().fd(), POLLIN)) {
        if (std::optional roster = team.roster.take_roster())
            return std::move(*roster);
        if (ucs::Fd socket = ucs::net::accept_from(listener.get()))
            visitors.emplace_back(std::move(socket), team.options().secret, id,
                                  team.roster.self().address);
        if (visitors.size() > most_visitors)
            visitors.pop_front();
        visitors.remove_if([&](Handshake& visitor) {
            try {
                const Progress progress = visitor.step();
                if (progress == Progress::done)
                    trouble = "the member that called has sent no roster; see its log";
                return progress != Progress::waiting;
            } catch (const ucs::Error& error) {
                trouble = ucs::format("a caller was refused: {}", error.what());
                return true;
            }
        });
    }
    throw ucs::Error(UCS_ERR_TIMED_OUT, "member {} has waited at {} until its time limit: {}", id,
                     site.to_string(), trouble);
}

} // namespace weft::ucp::team
