#pragma once

#include "uct/inventory.hpp"

#include <map>
#include <random>

namespace weft::test {

/// How a scripted network misbehaves. Chances are per call.
struct Script {
    std::uint64_t seed = 1;
    double busy = 0.3;
    double delay = 0.5;    ///< that a poll leaves a channel's messages where they are
    double copy_fault = 0; ///< that a bulk copy fails
    bool bulk = false;
    std::size_t capacity = 8; ///< messages in flight each way
    std::size_t max_payload = uct::least_max_payload;
};

class ScriptedPort;

/// An in-memory transport that is busy, slow and cuts finely, all from one seed.
class ScriptedNetwork {
public:
    explicit ScriptedNetwork(const Script& chosen);

    /// The network outlives the domain and its ports.
    std::unique_ptr<uct::Domain> make_domain();

    /// Delivers a message that no protocol sent, behind what `from` has sent to `to`. Ports are
    /// numbered from zero in the order of their opening, and the two must be connected.
    void inject(std::uint64_t from, std::uint64_t to, const uct::Message& message);

    bool chance(double probability) { return std::bernoulli_distribution(probability)(random_); }

    Script script;
    uct::Attributes attributes;
    std::map<std::uint64_t, ScriptedPort*> ports;
    std::uint64_t next_port = 0;

private:
    std::mt19937_64 random_;
};

} // namespace weft::test
