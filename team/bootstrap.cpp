#include "team/bootstrap.hpp"

#include "team/address_exchange.hpp"
#include "ucs/events.hpp"
#include "ucs/host.hpp"
#include "ucs/net/acceptor.hpp"

#include <poll.h>

#include <list>

namespace weft::team {

namespace {

using namespace std::chrono_literals;
using Progress = AddressExchange::Progress;

constexpr ucs::Duration between_calls = 20ms;

// A call that takes longer is given up, and the name's next address is tried.
constexpr ucs::Duration longest_call = 3s;

// Past this, the oldest stranger is dropped, so that silent ones can't keep a member out.
constexpr std::size_t most_strangers = 64;

// Guests hash the secret when they are called, so several are called at once.
constexpr std::size_t most_calls = 32;

constexpr ucs::Duration between_lookups = 500ms;

// Any stranger can ask for a hash, so each is followed by a rest of this many times its length.
constexpr int rest_per_hash = 4;

Proof proof_at(const Team& team, const HostPort& host_port) {
    if (!team.options().secret.empty())
        return Proof::secret;
    return host_port.is_loopback() ? Proof::same_user : Proof::none;
}

ucs::Fd listen_at(const HostPort& host_port) {
    const std::vector<ucs::net::SocketAddress> choices = host_port.to_listen_on();
    for (std::size_t i = 0;; ++i) {
        try {
            return ucs::net::listen_on(choices[i]);
        } catch (const ucs::Error& error) {
            if (i + 1 == choices.size() || error.status() == UCS_ERR_BUSY)
                throw;
        }
    }
}

/// Gives up the team's lock meanwhile, since a name service may take seconds.
std::vector<ucs::net::SocketAddress> resolve_unlocked(Team& team, const HostPort& host_port) {
    struct Relock {
        ~Relock() { owner.lock(); }
        Team& owner;
    };
    team.unlock();
    const Relock relock{team};
    return host_port.resolve();
}

/// The attempts to reach one guest.
class GuestCall {
public:
    GuestCall(Team& team, weft_member_t id, const HostPort& host_port) noexcept
        : team_(team), id_(id), host_port_(host_port) {}

    int fd() const noexcept { return socket_.get(); }

    /// Goes as far as it can without waiting. Gives the entry once the guest has answered.
    std::optional<Roster::Entry> step() {
        try {
            if (!exchange_ && ucs::now() >= next_step_)
                connect();
            return exchange_ ? advance_exchange() : std::nullopt;
        } catch (const ucs::net::Shortage& shortage) {
            pause(shortage.what());
            return std::nullopt;
        } catch (const ucs::Error& error) {
            throw ucs::Error(error.status(), "calling member {} at {}: {}", id_,
                             host_port_.to_string(), error.what());
        }
    }

    ucs::Error time_out() const {
        return {UCS_ERR_TIMED_OUT,
                "member {} at {} has not come in time ({}); start it, check its address and "
                "firewall, or raise the time limit",
                id_, host_port_.to_string(), trouble_};
    }

private:
    void connect() {
        if (ucs::now() >= next_lookup_) {
            addresses_ = resolve_unlocked(team_, host_port_);
            next_lookup_ = ucs::now() + between_lookups;
        }
        if (addresses_.empty())
            return pause("the name is unknown");
        const Proof proof = proof_at(team_, host_port_);
        const SecretKey* key = proof == Proof::secret ? &team_.callers_key() : nullptr;
        int error = 0;
        socket_ =
            ucs::net::start_connecting({}, addresses_[attempts_++ % addresses_.size()], error);
        if (error != 0)
            return pause(ucs::errno_text(error));
        handshake_ = {socket_.get(), team_preamble};
        exchange_.emplace(proof, id_);
        if (key != nullptr)
            exchange_->set_key(*key);
        next_step_ = ucs::now() + longest_call;
    }

    std::optional<Roster::Entry> advance_exchange() {
        const Progress progress = exchange_->step(handshake_);
        if (progress == Progress::done)
            return Roster::Entry{id_, exchange_->guest_address()};
        if (progress == Progress::hung_up)
            pause(errno != 0 ? ucs::errno_text(errno) : "no answer");
        else if (ucs::now() >= next_step_)
            pause("no answer");
        return std::nullopt;
    }

    void pause(std::string trouble) {
        trouble_ = std::move(trouble);
        exchange_.reset();
        socket_ = ucs::Fd();
        next_step_ = ucs::now() + between_calls;
    }

    Team& team_;
    weft_member_t id_;
    const HostPort& host_port_;
    std::vector<ucs::net::SocketAddress> addresses_;
    std::size_t attempts_ = 0;
    ucs::Time next_lookup_{};
    ucs::Time next_step_{}; ///< when the pause ends, or the handshake is given up
    ucs::Fd socket_;
    ucs::net::Handshake handshake_;
    std::optional<AddressExchange> exchange_; ///< none during a pause
    std::string trouble_ = "no answer";
};

/// The socket at which a guest gives its address to callers, until one has sent a roster.
class GuestListener final : private ucs::net::Acceptor::Owner {
public:
    GuestListener(const Team& team, weft_member_t id, const HostPort& host_port)
        : team_(team), id_(id), proof_(proof_at(team, host_port)),
          acceptor_(*this, team_preamble, {.most_strangers = most_strangers}) {
        acceptor_.add_listener(listen_at(host_port));
    }
    ~GuestListener() { acceptor_.stop(); }

    /// Readable when `progress` has something to do.
    int event_fd() const noexcept { return sockets_.fd(); }

    void progress() {
        std::array<epoll_event, 32> room{};
        for (const epoll_event& event : sockets_.poll(room))
            acceptor_.on_ready(event.data.fd);
        acceptor_.on_time(ucs::now());
        if (!keyless_.empty() && ucs::now() >= next_hash_)
            derive_key_for_one();
    }

    /// Why there is no roster yet, for people.
    std::string trouble() const {
        if (refusal_)
            return ucs::format("a caller was refused: {}", refusal_->what());
        return has_answered_ ? "the member that called has sent no roster; see its log"
                             : "nobody has called; start the others";
    }

private:
    /// The exchange with one caller. It is on `keyless_` while it waits for the hash of the secret.
    struct Responder final : ucs::net::Acceptor::Responder, ucs::ListHook<> {
        explicit Responder(GuestListener& owner)
            : listener(owner),
              exchange(owner.proof_, owner.id_, owner.team_.roster.self().address) {}
        ~Responder() override { unlink(); }

        Step advance(ucs::net::Handshake& handshake) noexcept override {
            socket = handshake.fd();
            // The caller has said all that it had to, so any input means that it has given up.
            if (linked())
                return ucs::net::has_input_or_ended(socket) ? Step::refused : Step::waiting;
            try {
                switch (exchange.step(handshake)) {
                case Progress::needs_key: listener.keyless_.push_back(*this); return Step::waiting;
                case Progress::waiting: return Step::waiting;
                case Progress::done: return Step::passed;
                case Progress::hung_up: break;
                }
            } catch (const ucs::Error& error) {
                listener.refusal_ = error;
            } catch (const std::bad_alloc&) {
                // The caller tries again.
            }
            return Step::refused;
        }

        void on_passed(ucs::Fd /*socket*/) override {
            listener.refusal_.reset();
            listener.has_answered_ = true;
        }

        GuestListener& listener;
        AddressExchange exchange;
        int socket = -1;
    };

    std::unique_ptr<ucs::net::Acceptor::Responder> make_responder() override {
        return std::make_unique<Responder>(*this);
    }
    bool watch(int fd, std::uint32_t events) noexcept override {
        return sockets_.watch(fd, events, {.fd = fd});
    }
    void unwatch(int fd) noexcept override { sockets_.unwatch(fd); }

    // The caller is picked at random, so that no order of arrival keeps a member out.
    void derive_key_for_one() {
        std::vector<Responder*> waiting;
        for (Responder& responder : keyless_)
            waiting.push_back(&responder);
        Responder& chosen = *waiting[ucs::random_id() % waiting.size()];
        const ucs::Time start = ucs::now();
        chosen.exchange.set_key(
            SecretKey::derive(team_.options().secret, chosen.exchange.callers_salt()));
        const ucs::Time end = ucs::now();
        next_hash_ = end + rest_per_hash * (end - start);
        chosen.unlink();
        acceptor_.on_ready(chosen.socket);
    }

    const Team& team_;
    weft_member_t id_;
    Proof proof_;
    ucs::List<Responder> keyless_;
    ucs::Time next_hash_{};
    bool has_answered_ = false;
    std::optional<ucs::Error> refusal_; ///< of the last caller, unless a later one was answered
    ucs::EventSet sockets_;
    ucs::net::Acceptor acceptor_;
};

} // namespace

std::optional<std::vector<Roster::Entry>> call_guests(Team& team, const Table& guests,
                                                      ucs::Time deadline,
                                                      const std::function<bool()>& needless) {
    std::vector<Roster::Entry> entries;
    std::list<GuestCall> calls;
    for (auto next = guests.begin();;
         team.poll_and_sleep(calls.empty() ? -1 : calls.front().fd(), POLLIN)) {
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

std::vector<Roster::Entry> await_roster(Team& team, weft_member_t id, const HostPort& host_port,
                                        ucs::Time deadline) {
    GuestListener listener(team, id, host_port);
    for (; ucs::now() < deadline; team.poll_and_sleep(listener.event_fd(), POLLIN)) {
        if (std::optional roster = team.roster.take_roster())
            return std::move(*roster);
        listener.progress();
    }
    throw ucs::Error(UCS_ERR_TIMED_OUT, "member {} has waited at {} until its time limit: {}", id,
                     host_port.to_string(), listener.trouble());
}

} // namespace weft::team
