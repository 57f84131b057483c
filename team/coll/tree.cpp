#include "team/coll/tree.hpp"

#include <map>
#include <numeric>

namespace weft::coll {

namespace {

using ucs::topology::CpuSet;

/// The largest of the parts that holds all the CPUs.
template <class Part>
std::int32_t holder_among(const std::vector<Part>& parts, const CpuSet& cpus) {
    const CpuSet* best = nullptr;
    for (const Part& part : parts)
        if (!cpus.empty() && part.cpus.includes(cpus) && (!best || part.cpus.includes(*best)))
            best = &part.cpus;
    return best != nullptr ? static_cast<std::int32_t>(best->cpus().front()) : -1;
}

/// Gives each run of up to `radix` in the top a parent, if they agree in the first `depth` parts of
/// their locations. False if there was no such run.
bool add_level(Tree& tree, std::span<const Location> locations, std::size_t depth, Local self) {
    std::map<Location, std::vector<Local>> domains;
    for (const Local member : tree.top) {
        Location key{};
        std::copy_n(locations[member].begin(), depth, key.begin());
        domains[key].push_back(member);
    }
    if (domains.size() == tree.top.size())
        return false;
    tree.top.clear();
    for (const auto& [key, members] : domains) {
        const std::size_t runs = (members.size() + Tree::radix - 1) / Tree::radix;
        for (std::size_t run = 0; run < runs; ++run) {
            const Local parent = members[members.size() * run / runs];
            tree.top.push_back(parent);
            for (std::size_t i = members.size() * run / runs + 1;
                 i < members.size() * (run + 1) / runs; ++i) {
                if (members[i] == self)
                    tree.parent = parent;
                if (parent == self)
                    tree.children.push_back(members[i]);
            }
        }
    }
    return true;
}

} // namespace

Location locate(const ucs::topology::Topology& host, const CpuSet& cpus) {
    return {holder_among(host.packages, cpus), holder_among(host.numa_nodes, cpus),
            holder_among(host.caches, cpus)};
}

Tree Tree::flat(std::size_t size) {
    Tree tree{.top = std::vector<Local>(size)};
    std::iota(tree.top.begin(), tree.top.end(), 0);
    return tree;
}

Tree Tree::following(std::span<const Location> locations, Local self) {
    Tree tree = flat(locations.size());
    // At depth zero all ranks agree, so the loop ends there at the latest.
    for (std::size_t depth = Location().size(); tree.top.size() > radix;)
        if (!add_level(tree, locations, depth, self))
            --depth;
    return tree;
}

} // namespace weft::coll
