#pragma once

#include "tests/support/rdma.hpp"

#include <string>
#include <utility>
#include <vector>

namespace weft::test {

/// Names and values for ucp_config_modify(). Later ones win.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// On loopback alone.
Settings over_tcp();

/// One way for messages to travel.
struct Variant {
    std::string name = "shared memory";
    Settings settings;
    bool to_self = false;

    /// Its messages take a while, and much of them fits on the way.
    bool is_network() const;
    bool is_rdma() const;
    /// It is `self` or shared memory, and so neither a network nor a module.
    bool shares_memory() const;

    /// What it sets WEFT_TLS to, if anything.
    std::string transport() const;

    Variant with(const Settings& more) const;
};

/// The same transport from a worker to itself, which would otherwise take `self`.
Variant to_itself(const Variant& variant);

using Variants = std::vector<Variant>;

/// Each transport, choosing its own protocols.
Variants transports();
/// Those, and each protocol forced in turn.
Variants variants();
/// The ones in which sender and receiver are different workers.
Variants remote(Variants list);

} // namespace weft::test

/// Runs the rest of a test case once for each of `list`, which it calls `variant`.
#define FOR_EACH_OF(list)                                                                          \
    const Variant variant = GENERATE(from_range(list));                                            \
    INFO("over " << variant.name)
