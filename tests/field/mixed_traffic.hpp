#pragma once

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/region.hpp"

#include <list>
#include <map>
#include <random>

/// Every kind of operation at random, between processes that may die. Whatever ends well is
/// checked, and anything wrong throws.
namespace weft::test {

/// What a process does for all its peers: it receives their messages, and has memory for them.
class Station {
public:
    Station(const Settings& settings, std::uint32_t own_number);

    /// Makes progress, and posts receives in place of those that have ended.
    void step();

    /// Whether a receive has begun and not ended. It cancels the others.
    bool has_matched_receives();

    /// That nobody's messages were overtaken or left out, and that the memory is as it should be.
    void check() const;

    /// All that a peer needs.
    std::string card() const;

    const std::uint32_t number;
    const Context context;
    const Worker worker{context};

private:
    struct Receive {
        std::uint64_t serial;
        Buffer buffer;
        Operation operation;
    };

    ucs_status_t on_active_message(const Arrival& arrival);
    bool harvest(Receive& ended);

    MappedMemory memory_;
    Handler handler_;
    std::list<Receive> receives_;
    std::list<Receive> fetches_;
    std::vector<Buffer> spare_buffers_;
    std::uint64_t next_serial_ = 0;
    std::map<std::uint64_t, ucp_tag_t> matched_; ///< by serial
    std::size_t wrong_messages_ = 0;
};

/// What it does to one peer.
class Conversation {
public:
    Conversation(const Station& station, const std::string& card, ucp_err_handling_mode_t mode,
                 std::uint64_t seed);

    /// Checks what has ended, and unless something has failed, starts more.
    void step(bool start_more = true);

    bool is_idle() const { return pending_.empty() && !stream_receive_; }
    bool has_failed() const { return failed_; }
    std::size_t successes() const { return successes_; }

    Endpoint endpoint;

private:
    struct Pending {
        Buffer buffer;
        bool is_get = false;
        bool is_fetch = false;
        std::optional<Operation> operation;
    };

    void start();
    bool harvest(const Pending& pending);
    bool ended_well(const Operation& operation);

    std::uint32_t own_number_;
    RemoteMemory memory_;
    std::mt19937_64 random_;
    std::list<Pending> pending_;
    Buffer stream_buffer_;
    std::optional<Operation> stream_receive_;
    std::uint32_t messages_ = 0;
    std::size_t successes_ = 0;
    bool failed_ = false;
};

} // namespace weft::test
