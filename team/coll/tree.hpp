#pragma once

#include "team/coll/hosts.hpp"
#include "ucs/topology/topology.hpp"

#include <array>
#include <optional>

namespace weft::coll {

/// The parts of the host that a process is bound within: its package, its NUMA node and its
/// last-level cache. Each is named by its lowest CPU, or is -1.
using Location = std::array<std::int32_t, 3>;

Location locate(const ucs::topology::Topology& host, const ucs::topology::CpuSet& cpus);

/// One rank's place in the tree over its host's ranks. Those under one cache have a parent there,
/// then those parents have one in their NUMA node, and so on. The few ranks that are left without a
/// parent are the top, and read one another.
struct Tree {
    /// The most ranks in the top, or under one parent on one level, that parent included.
    static constexpr std::size_t radix = 8;

    /// All ranks are in the top.
    static Tree flat(std::size_t size);
    static Tree following(std::span<const Location> locations, Local self);

    std::optional<Local> parent;
    std::vector<Local> children; ///< nearest first
    std::vector<Local> top;
};

} // namespace weft::coll
