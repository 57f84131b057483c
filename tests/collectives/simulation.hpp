#pragma once

#include "team/coll/communicator.hpp"

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <random>

namespace weft::test {

/// The ranks of one communicator in one thread, with real segments and messages that the test
/// carries. Ranks take turns in a seeded random order.
class Simulation {
public:
    using Engines = std::vector<std::shared_ptr<coll::Engine>>;

    /// One engine for each letter. Ranks with the same letter share a host, and `-` shares none.
    static Engines engines_for(std::string_view hosts, unsigned max_segments = 32,
                               bool yields = false);

    Simulation(const Engines& engines, unsigned seed);

    coll::Rank size() const { return ranks_.size(); }
    coll::Communicator& operator[](coll::Rank rank) { return *ranks_[rank].communicator; }

    /// `next` gives a rank its next collective, or null, and `ended` gets each one's status. It
    /// returns when no live rank has any more, and throws if they make no headway.
    void run(const std::function<const weft_collective_t*(coll::Rank)>& next,
             const std::function<void(coll::Rank, ucs_status_t)>& ended);

    /// Runs one collective on each rank.
    std::vector<ucs_status_t> run(const std::vector<weft_collective_t>& collectives);

    /// As if its process had died, if the test holds no other reference to its engine.
    void kill(coll::Rank rank);

    /// A longer send ends only once it has been received.
    std::size_t eager_below = 0;

    /// May change a message on its way.
    std::function<void(coll::Rank to, coll::Span message)> tamper;

    std::size_t messages = 0;
    std::size_t pending_requests() const { return requests_.size(); }

    /// Called before each turn.
    std::function<void()> on_turn;

private:
    struct Request {
        coll::Span buffer;
        std::vector<std::byte> copy; ///< of an eager send
        ucs_status_t status = UCS_INPROGRESS;
        bool is_eager = false;
        std::deque<Request*>* queue = nullptr; ///< where it waits for its other half
    };

    struct Process {
        Simulation* simulation;
        coll::Rank rank;
        std::unique_ptr<coll::Communicator> communicator;
    };

    /// One direction between two ranks.
    struct Link {
        std::deque<Request*> sends;
        std::deque<Request*> receives;
    };

    void* post(coll::Rank from, coll::Rank to, coll::Span buffer, bool is_send);
    void forget(const Request* request);
    static void withdraw(Request& request);

    static const weft_messenger_t messenger;

    std::mt19937 random_;
    std::deque<Process> ranks_;
    std::list<Request> requests_;
    std::map<std::pair<coll::Rank, coll::Rank>, Link> links_;
    ucs_status_t revocation_ = UCS_OK;
};

} // namespace weft::test
