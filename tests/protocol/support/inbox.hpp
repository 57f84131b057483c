#pragma once

#include "tests/protocol/support/operation.hpp"

#include <deque>
#include <list>
#include <optional>
#include <string>

namespace weft::test {

/// An active message as a handler sees it.
struct Arrival {
    std::string_view header;
    void* data;
    std::size_t length;
    std::uint64_t attributes; ///< Bits of ucp_am_recv_attr_t.
    ucp_ep_h reply_endpoint;  ///< Null if there is none.

    bool is_rendezvous() const { return attributes & UCP_AM_RECV_ATTR_FLAG_RNDV; }
    bool may_be_kept() const { return attributes & UCP_AM_RECV_ATTR_FLAG_DATA; }
};

/// Which calls of the API set a handler: the older ones, or those that came with _nbx.
enum class Generation { older, newer };

/// While it lives, a function handles one id.
class Handler {
public:
    using Function = std::function<ucs_status_t(const Arrival&)>;

    Handler(const Worker& worker, unsigned id, Function function, std::uint32_t flags = 0,
            Generation generation = Generation::newer);
    ~Handler();
    Handler(const Handler&) = delete;
    Handler& operator=(const Handler&) = delete;

private:
    const Worker& worker_;
    unsigned id_;
    Function function_;
};

/// Collects active messages in the order of their handlers, fetching payloads as MPICH does.
class Inbox {
public:
    struct Message {
        unsigned id;
        std::string header;
        Buffer payload;
        ucp_ep_h reply_endpoint;
        std::optional<Operation> fetch; ///< Only for a rendezvous.
    };

    explicit Inbox(const Worker& worker) : worker_(worker) {}

    void listen(unsigned id, Generation generation = Generation::newer);
    /// Whether `count` messages are here with their payloads.
    bool has(std::size_t count) const;
    std::size_t size() const { return messages_.size(); }
    const Message& operator[](std::size_t index) const { return messages_.at(index); }

private:
    const Worker& worker_;
    std::deque<Message> messages_;
    std::list<Handler> handlers_;
};

} // namespace weft::test
