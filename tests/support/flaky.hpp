#pragma once

#include "uct/inventory.hpp"

#include <map>
#include <random>

namespace weft::test {

class FlakyChannel;
class FlakyPort;

/// An in-memory network whose connections can be reset, with `uct::Recovery`. Each device reaches
/// only its namesake. All delays come from one seed.
///
/// A device is like TCP, which gathers, cuts messages anywhere and acknowledges bytes, or like RC,
/// which has shorter messages and acknowledges whole ones. The seed chooses for each of the two.
class FlakyNetwork {
public:
    explicit FlakyNetwork(std::uint64_t seed) : random_(seed) {}

    /// The network outlives the domains and their ports.
    uct::Inventory make_inventory();

    /// Resets a connection, if there is any. What is on its way is lost, and each end notices
    /// later.
    void reset_one();

    bool chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
    std::size_t below(std::size_t limit) { return random_() % limit; }

    unsigned resets = 0;

    /// Breaks the promise that what has been acknowledged is delivered, as a proxy does.
    bool drops_acknowledged = false;

    std::map<std::uint64_t, FlakyPort*> ports;
    std::uint64_t next_port = 0;

private:
    std::mt19937_64 random_;
};

} // namespace weft::test
