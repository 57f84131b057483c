#pragma once

#include "ucp/wire/address.hpp"
#include "ucs/topology/topology.hpp"
#include "uct/attributes.hpp"

/// Which of a host's network adapters a process should prefer.
namespace weft::ucp {

using Devices = std::span<const uct::Attributes* const>;

/// Whether the best network transport has several devices of its highest speed.
bool has_choice_of_adapters(Devices devices) noexcept;

/// One for each device, for a process on these CPUs. Processes with different `local_rank`s give
/// the first turn to different ones of the devices that are equally near and fast.
std::vector<Placement> place(Devices devices, const ucs::topology::Topology& host,
                             const ucs::topology::CpuSet& cpus, std::uint64_t local_rank);

/// The same for this process. Without a choice of adapters they are all alike, and the topology,
/// which takes milliseconds to find, is not needed.
std::vector<Placement> place(Devices devices);

} // namespace weft::ucp
