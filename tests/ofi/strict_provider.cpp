// Preloaded, it makes `tcp;ofi_rxm` ask for what only providers of hardware do, and aborts a user
// who doesn't comply: contexts, registration of local buffers, regions that are bound to an
// endpoint, keys of its own choosing and short messages. It also refuses requests at random,
// reports completions out of order, and reports the failure of a copy twice. The provider itself
// still moves all the data.
//
// With WEFT_TEST_POSE_AS it takes the name of `cxi`, `efa` or `opx`, and also aborts a user who
// does what is unsafe there. `cxi,old` knows none of its options, and `efa,old` emulates reads.
// With WEFT_TEST_MINOR_VERSION, libfabric claims to be that release of version 1.

#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace {

constexpr std::string_view provider = "tcp;ofi_rxm";
constexpr int memory_modes = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
constexpr std::size_t longest_message = 100'000;
constexpr int scribble = 0xd5;

void require(bool condition, const char* rule) {
    if (!condition) {
        std::fprintf(stderr, "strict provider: %s\n", rule);
        std::abort();
    }
}

std::string_view pose() {
    const char* name = std::getenv("WEFT_TEST_POSE_AS");
    return name != nullptr ? name : "";
}

std::string shown_name() {
    return pose().empty() ? std::string(provider) : std::string(pose().substr(0, 3)) + ";ofi_rxm";
}

template <class Function>
Function* in_libfabric(const char* name) {
    return reinterpret_cast<Function*>(::dlsym(::dlopen("libfabric.so.1", RTLD_NOW), name));
}

/// Gives an object a table of calls that `change` has altered. All objects of a kind start with the
/// same one, which stays in `real`.
template <class Table, class Change>
void intercept(Table*& table, Table& real, Change&& change) {
    static Table altered = [&] {
        Table copy = real = *table;
        change(copy);
        return copy;
    }();
    table = &altered;
}

struct Region {
    std::span<const std::byte> bytes;
    std::uint64_t access;
    std::uint64_t key;
    const fid* endpoint = nullptr;
    bool enabled = false;
};

struct State {
    std::mutex mutex;
    std::map<const void*, Region> regions;    ///< by descriptor
    std::map<const void*, const fid*> posted; ///< contexts, and their endpoints
    std::set<const void*> copies; ///< those of the contexts that are of reads and writes
    std::map<const fid_cq*, fi_cq_err_entry> repeats;
    std::set<const fid*> with_events;               ///< endpoints
    std::map<const fid*, std::set<int>> turned_off; ///< options, by domain
    std::minstd_rand random{1};                     // NOLINT(cert-msc*): runs are to be alike
};

State& state = *new State; // Threads may outlive the statics.

fi_ops_fabric real_fabric;
fi_ops real_domain_object;
fi_ops_domain real_domain;
fi_ops_mr real_registration;
fi_ops real_region;
fi_ops real_endpoint;
fi_ops_ep real_options;
fi_ops_msg real_messages;
fi_ops_rma real_copies;
fi_ops_atomic real_atomics;
fi_ops_cq real_queue;

// What is particular to a pose.

constexpr int cxi_set_optimized_mrs = -0xccc'0000 + 5;
constexpr int cxi_set_prov_key_cache = -0xccc'0000 + 7;
constexpr int efa_emulated_read = -0xefa'0000 + 1;

int control_domain(fid* domain, int command, void* value) {
    if (pose() != "cxi")
        return -FI_EINVAL;
    const std::lock_guard lock(state.mutex);
    if (!*static_cast<const bool*>(value))
        state.turned_off[domain].insert(command);
    return 0;
}

int open_counter(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** made, void* context) {
    require(attributes->flags == (pose() == "cxi" ? std::uint64_t{1} << 32 : 0),
            "a counter is cached on cxi, and only there");
    fi_cntr_attr plain = *attributes;
    plain.flags = 0;
    return real_domain.cntr_open(domain, &plain, made, context);
}

int get_option(fid* endpoint, int level, int name, void* value, std::size_t* size) {
    if (!pose().starts_with("efa") || level != FI_OPT_ENDPOINT || name != efa_emulated_read)
        return real_options.getopt(endpoint, level, name, value, size);
    *static_cast<bool*>(value) = pose() == "efa,old";
    return 0;
}

int bind_endpoint(fid* endpoint, fid* other, std::uint64_t flags) {
    if (const std::lock_guard lock(state.mutex); other->fclass == FI_CLASS_EQ)
        state.with_events.insert(endpoint);
    return real_endpoint.bind(endpoint, other, flags);
}

void check_remote_access(const fid* domain, std::uint64_t access) {
    if (pose().empty() || (access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) == 0)
        return;
    const std::lock_guard lock(state.mutex);
    require((pose() == "efa" && access == FI_REMOTE_READ) ||
                state.turned_off[domain] == std::set{cxi_set_optimized_mrs, cxi_set_prov_key_cache},
            "a key is made only where it is safe to close");
}

// Regions. The descriptor of one is its address.

int bind_region(fid* region, fid* endpoint, std::uint64_t /*flags*/) {
    const std::lock_guard lock(state.mutex);
    Region& known = state.regions.at(region);
    require(endpoint->fclass == FI_CLASS_EP && !known.enabled, "bind a region before enabling it");
    known.endpoint = endpoint;
    return 0;
}

int control_region(fid* region, int command, void* /*argument*/) {
    const std::lock_guard lock(state.mutex);
    Region& known = state.regions.at(region);
    require(command == FI_ENABLE && known.endpoint != nullptr, "enable a region once it is bound");
    known.enabled = true;
    reinterpret_cast<fid_mr*>(region)->key = known.key;
    return 0;
}

int close_region(fid* region) {
    {
        const std::lock_guard lock(state.mutex);
        reinterpret_cast<fid_mr*>(region)->key = state.regions.at(region).key;
        state.regions.erase(region);
    }
    return real_region.close(region);
}

int register_region(fid* domain, const void* base, std::size_t size, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t /*key*/, std::uint64_t flags, fid_mr** made,
                    void* context) {
    check_remote_access(domain, access);
    static std::atomic<std::uint64_t> last_key = 1000;
    const std::uint64_t key = ++last_key;
    if (const int result =
            real_registration.reg(domain, base, size, access, offset, key, flags, made, context))
        return result;
    fid_mr& region = **made;
    intercept(region.fid.ops, real_region, [](fi_ops& calls) {
        calls.bind = bind_region;
        calls.control = control_region;
        calls.close = close_region;
    });
    region.key = FI_KEY_NOTAVAIL;
    region.mem_desc = &region;
    const std::lock_guard lock(state.mutex);
    state.regions[&region] = {{static_cast<const std::byte*>(base), size}, access, key};
    return 0;
}

void check_buffer(const fid_ep* endpoint, const void* base, std::size_t size,
                  const void* descriptor, std::uint64_t access) {
    const std::lock_guard lock(state.mutex);
    const auto found = state.regions.find(descriptor);
    require(found != state.regions.end(), "a local buffer needs an open region");
    const Region& region = found->second;
    const auto* first = static_cast<const std::byte*>(base);
    require(region.enabled && region.endpoint == &endpoint->fid,
            "a region serves the endpoint that it is bound to");
    require(first >= region.bytes.data() && first + size <= std::to_address(region.bytes.end()),
            "a buffer lies within its region");
    require((region.access & access) == access, "a region has the rights for its use");
    require(size <= longest_message, "a transfer keeps to max_msg_size");
    if (pose().starts_with("efa")) {
        require(access != FI_SEND || size <= 8192, "a send fits one packet");
        require(state.with_events.contains(&endpoint->fid), "an endpoint has an event queue");
    }
}

// Requests.

bool is_refused() {
    const std::lock_guard lock(state.mutex);
    return state.random() % 8 == 0;
}

/// Keeps the context until its completion, if `call` takes the request.
template <class Call>
ssize_t post(const fid_ep* endpoint, void* context, Call&& call, bool is_copy = false) {
    if (is_refused())
        return -FI_EAGAIN;
    const std::lock_guard lock(state.mutex);
    require(context != nullptr && !state.posted.contains(context),
            "a request needs a context of its own");
    const ssize_t result = call();
    if (result == 0) {
        state.posted[context] = &endpoint->fid;
        if (is_copy)
            state.copies.insert(context);
        else
            state.copies.erase(context);
        std::memset(context, scribble, sizeof(fi_context2));
    }
    return result;
}

void give_back(const void* context) {
    const std::lock_guard lock(state.mutex);
    if (state.posted.erase(context) != 0)
        require(std::ranges::all_of(
                    std::span(static_cast<const unsigned char*>(context), sizeof(fi_context2)),
                    [](unsigned char byte) { return byte == scribble; }),
                "a context is the provider's until its completion");
}

void intercept_messages(fi_ops_msg& calls) {
    calls.send = [](fid_ep* endpoint, const void* base, std::size_t size, void* descriptor,
                    fi_addr_t to, void* context) {
        check_buffer(endpoint, base, size, descriptor, FI_SEND);
        return post(endpoint, context,
                    [&] { return real_messages.send(endpoint, base, size, nullptr, to, context); });
    };
    calls.recv = [](fid_ep* endpoint, void* base, std::size_t size, void* descriptor,
                    fi_addr_t from, void* context) {
        check_buffer(endpoint, base, size, descriptor, FI_RECV);
        return post(endpoint, context, [&] {
            return real_messages.recv(endpoint, base, size, nullptr, from, context);
        });
    };
    calls.inject = [](fid_ep* endpoint, const void* base, std::size_t size, fi_addr_t to) {
        return is_refused() ? -FI_EAGAIN : real_messages.inject(endpoint, base, size, to);
    };
}

template <std::uint64_t access>
ssize_t copy(fid_ep* endpoint, const fi_msg_rma* request, std::uint64_t flags) {
    check_buffer(endpoint, request->msg_iov->iov_base, request->msg_iov->iov_len, *request->desc,
                 access);
    require(request->rma_iov->key != FI_KEY_NOTAVAIL, "a key is read once its region is enabled");
    fi_msg_rma plain = *request;
    plain.desc = nullptr;
    const auto call = [&] {
        return (access == FI_READ ? real_copies.readmsg : real_copies.writemsg)(endpoint, &plain,
                                                                                flags);
    };
    if ((flags & FI_COMPLETION) != 0 || request->context != nullptr)
        return post(endpoint, request->context, call, true);
    return is_refused() ? -FI_EAGAIN : call();
}

void intercept_atomics(fi_ops_atomic& calls) {
    calls.readwritemsg = [](fid_ep* endpoint, const fi_msg_atomic* request, fi_ioc* result,
                            void** descriptor, std::size_t count, std::uint64_t flags) {
        check_buffer(endpoint, request->msg_iov->addr, 8, *request->desc, FI_WRITE);
        check_buffer(endpoint, result->addr, 8, *descriptor, FI_READ);
        fi_msg_atomic plain = *request;
        plain.desc = nullptr;
        return post(endpoint, request->context, [&] {
            return real_atomics.readwritemsg(endpoint, &plain, result, nullptr, count, flags);
        });
    };
    calls.compwritemsg = [](fid_ep* endpoint, const fi_msg_atomic* request, const fi_ioc* compared,
                            void** its_descriptor, std::size_t its_count, fi_ioc* result,
                            void** descriptor, std::size_t count, std::uint64_t flags) {
        check_buffer(endpoint, request->msg_iov->addr, 8, *request->desc, FI_WRITE);
        check_buffer(endpoint, compared->addr, 8, *its_descriptor, FI_WRITE);
        check_buffer(endpoint, result->addr, 8, *descriptor, FI_READ);
        fi_msg_atomic plain = *request;
        plain.desc = nullptr;
        return post(endpoint, request->context, [&] {
            return real_atomics.compwritemsg(endpoint, &plain, compared, nullptr, its_count, result,
                                             nullptr, count, flags);
        });
    };
}

// Endpoints, queues and domains.

fi_fabric_attr with_real_name(fi_fabric_attr fabric) {
    fabric.prov_name = const_cast<char*>(provider.data());
    return fabric;
}

struct Attributes {
    fi_domain_attr domain;
    fi_fabric_attr fabric;
};

/// The provider is told nothing of what has been asked in its name.
fi_info without_demands(const fi_info& info, Attributes& room) {
    room = {*info.domain_attr, with_real_name(*info.fabric_attr)};
    room.domain.mr_mode &= ~memory_modes;
    fi_info plain = info;
    plain.mode &= ~FI_CONTEXT2;
    plain.domain_attr = &room.domain;
    plain.fabric_attr = &room.fabric;
    return plain;
}

int close_endpoint(fid* endpoint) {
    {
        const std::lock_guard lock(state.mutex);
        state.with_events.erase(endpoint);
        std::erase_if(state.posted, [&](const auto& entry) { return entry.second == endpoint; });
        for (const auto& [descriptor, region] : state.regions)
            require(region.endpoint != endpoint, "close an endpoint's regions before it");
    }
    return real_endpoint.close(endpoint);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
    Attributes room{};
    fi_info plain = without_demands(*info, room);
    if (const int result = real_domain.endpoint(domain, &plain, made, context))
        return result;
    fid_ep& endpoint = **made;
    intercept(endpoint.fid.ops, real_endpoint, [](fi_ops& calls) {
        calls.bind = bind_endpoint;
        calls.close = close_endpoint;
    });
    intercept(endpoint.ops, real_options, [](fi_ops_ep& calls) { calls.getopt = get_option; });
    intercept(endpoint.msg, real_messages, intercept_messages);
    intercept(endpoint.atomic, real_atomics, intercept_atomics);
    intercept(endpoint.rma, real_copies, [](fi_ops_rma& calls) {
        calls.readmsg = copy<FI_READ>;
        calls.writemsg = copy<FI_WRITE>;
    });
    return 0;
}

void intercept_queue(fi_ops_cq& calls) {
    calls.read = [](fid_cq* queue, void* room, std::size_t most) -> ssize_t {
        if (const std::lock_guard lock(state.mutex); state.repeats.contains(queue))
            return -FI_EAVAIL;
        const ssize_t count = real_queue.read(queue, room, most);
        const std::span entries(static_cast<fi_cq_msg_entry*>(room), std::max<ssize_t>(count, 0));
        for (const fi_cq_msg_entry& entry : entries)
            give_back(entry.op_context);
        std::ranges::reverse(entries);
        return count;
    };
    calls.readerr = [](fid_cq* queue, fi_cq_err_entry* entry, std::uint64_t flags) -> ssize_t {
        if (const std::lock_guard lock(state.mutex); auto repeat = state.repeats.extract(queue)) {
            *entry = repeat.mapped();
            return 1;
        }
        const ssize_t count = real_queue.readerr(queue, entry, flags);
        if (count == 1) {
            give_back(entry->op_context);
            if (const std::lock_guard lock(state.mutex); state.copies.contains(entry->op_context))
                state.repeats[queue] = *entry;
        }
        return count;
    };
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** made, void* context) {
    require(attributes->format == FI_CQ_FORMAT_MSG, "this test knows one format of completion");
    const int result = real_domain.cq_open(domain, attributes, made, context);
    if (result != 0)
        return result;
    intercept((*made)->ops, real_queue, intercept_queue);
    const std::lock_guard lock(state.mutex);
    state.repeats.erase(*made); // A closed queue may have had this address.
    return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* context) {
    Attributes room{};
    fi_info plain = without_demands(*info, room);
    if (const int result = real_fabric.domain(fabric, &plain, made, context))
        return result;
    intercept((*made)->mr, real_registration,
              [](fi_ops_mr& calls) { calls.reg = register_region; });
    intercept((*made)->ops, real_domain, [](fi_ops_domain& calls) {
        calls.endpoint = open_endpoint;
        calls.cq_open = open_queue;
        calls.cntr_open = open_counter;
    });
    intercept((*made)->fid.ops, real_domain_object,
              [](fi_ops& calls) { calls.control = control_domain; });
    const std::lock_guard lock(state.mutex);
    state.turned_off.erase(&(*made)->fid);
    return 0;
}

} // namespace

std::uint32_t fi_version() {
    const char* minor = std::getenv("WEFT_TEST_MINOR_VERSION");
    return minor != nullptr ? FI_VERSION(1, std::strtoul(minor, nullptr, 10))
                            : in_libfabric<decltype(fi_version)>("fi_version")();
}

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
    // The first call starts libfabric.
    static std::once_flag started;
    std::call_once(started, [] {
        require(std::getenv("FI_MR_CACHE_MONITOR") != nullptr, "no monitor patches the process");
        require(std::getenv("FI_EFA_FORK_SAFE") != nullptr, "efa is prepared for a fork");
    });
    version = std::min(version, in_libfabric<decltype(fi_version)>("fi_version")());
    const int result = in_libfabric<decltype(fi_getinfo)>("fi_getinfo")(version, node, service,
                                                                        flags, hints, info);
    for (fi_info* next = result == 0 && flags == 0 ? *info : nullptr; next; next = next->next) {
        if (next->fabric_attr->prov_name != provider)
            continue;
        require((hints->mode & FI_CONTEXT2) != 0 &&
                    (hints->domain_attr->mr_mode & memory_modes) == memory_modes,
                "the hints offer every mode");
        next->mode |= FI_CONTEXT2;
        next->domain_attr->mr_mode |= memory_modes;
        next->ep_attr->max_msg_size = longest_message;
        std::free(std::exchange(next->fabric_attr->prov_name, ::strdup(shown_name().c_str())));
    }
    return result;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
    const bool is_ours = attr->prov_name == shown_name();
    fi_fabric_attr plain = is_ours ? with_real_name(*attr) : *attr;
    const int result = in_libfabric<decltype(fi_fabric)>("fi_fabric")(&plain, fabric, context);
    if (result == 0 && is_ours)
        intercept((*fabric)->ops, real_fabric,
                  [](fi_ops_fabric& calls) { calls.domain = open_domain; });
    return result;
}
