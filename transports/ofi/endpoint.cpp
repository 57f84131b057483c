#include "transports/ofi/endpoint.hpp"

#include "ucs/log.hpp"

#include <poll.h>
#include <rdma/fi_cm.h>

namespace weft::ofi {

namespace {

// More than a port or a copier has posted at once.
constexpr std::size_t completion_queue_size = 4096;

// A key may still be in use when the numbers have come round.
constexpr int key_attempts = 16;

} // namespace

Endpoint::Endpoint(const Fabric& fabric, Role role, bool to_sleep_on)
    : CachingPinner(fabric.settings().cache, fabric.info().domain_attr->mr_cnt != 0
                                                 ? fabric.info().domain_attr->mr_cnt
                                                 : SIZE_MAX),
      fabric_(fabric) {
    const auto defaults = quirks::defaults_for_opening(fabric.offer());
    fi_av_attr table{.type = FI_AV_TABLE};
    addresses_ = opened<fid_av>("fi_av_open", [&](fid_av** made) {
        return fi_av_open(fabric.domain(), &table, made, nullptr);
    });
    try {
        open_completions(to_sleep_on ? FI_WAIT_FD : FI_WAIT_NONE);
    } catch (const ucs::Error&) {
        open_completions(FI_WAIT_NONE);
    }

    // A send's completion need only free its buffer. Each copy asks for a stronger one.
    const Handle<fi_info> info = copy_info(&fabric.info());
    info->tx_attr->op_flags = role == Role::port ? 0 : FI_DELIVERY_COMPLETE;
    endpoint_ = opened<fid_ep>("fi_endpoint", [&](fid_ep** made) {
        return fi_endpoint(fabric.domain(), info.get(), made, nullptr);
    });
    check("fi_ep_bind", fi_ep_bind(get(), &addresses_->fid, 0));
    if (quirks::needs_event_queue(fabric.offer()))
        add_event_queue();
    if (role == Role::copier && fabric.settings().counters)
        add_counter();
    check("fi_ep_bind",
          fi_ep_bind(get(), &completions_->fid,
                     FI_TRANSMIT | FI_RECV | (counter_ ? FI_SELECTIVE_COMPLETION : 0)));
    check("fi_enable", fi_enable(get()));

    name_.resize(PortAddress::longest_name);
    std::size_t size = name_.size();
    check("fi_getname", fi_getname(&endpoint_->fid, name_.data(), &size));
    name_.resize(size);
    find_wait_fd();
    has_safe_reads_ = quirks::has_safe_reads(fabric.offer(), *endpoint_);
}

Endpoint::~Endpoint() {
    forget_all();
    fabric_.cache_hits += hits;
    fabric_.cache_misses += misses;
}

void Endpoint::open_completions(fi_wait_obj wait) {
    fi_cq_attr attributes{
        .size = completion_queue_size, .format = FI_CQ_FORMAT_MSG, .wait_obj = wait};
    completions_ = opened<fid_cq>("fi_cq_open", [&](fid_cq** made) {
        return fi_cq_open(fabric_.domain(), &attributes, made, nullptr);
    });
    if (wait == FI_WAIT_FD && fi_control(&completions_->fid, FI_GETWAIT, &wait_fd_) != 0)
        wait_fd_ = -1;
}

/// Keeps the descriptor only if `fi_trywait` really quietens it. That of `net` stays readable for
/// ever after its first completion.
void Endpoint::find_wait_fd() noexcept {
    if (wait_fd_ < 0)
        return;
    fi_cq_signal(completions_.get());
    pollfd entry{wait_fd_, POLLIN, 0};
    for (int attempt = 0; attempt < 4; ++attempt) {
        poll([](const Event& /*none is posted yet*/) {});
        if (may_sleep() && ::poll(&entry, 1, 0) == 0)
            return;
    }
    wait_fd_ = -1;
}

bool Endpoint::may_sleep() const noexcept {
    fid* queue = &completions_->fid;
    return fi_trywait(fabric_.fabric(), &queue, 1) == FI_SUCCESS;
}

void Endpoint::add_counter() noexcept {
    fi_cntr_attr attributes{.events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_NONE};
    fid_cntr* made = nullptr;
    const auto open = [&](std::uint64_t flags) {
        attributes.flags = flags;
        return fi_cntr_open(fabric_.domain(), &attributes, &made, nullptr) == 0;
    };
    if (const std::uint64_t flags = quirks::counter_flags(fabric_.offer());
        !open(flags) && (flags == 0 || !open(0)))
        return;
    counter_.reset(made);
    if (fi_ep_bind(get(), &made->fid, FI_WRITE) != 0)
        counter_.reset();
}

void Endpoint::add_event_queue() {
    fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
    events_ = opened<fid_eq>("fi_eq_open", [&](fid_eq** made) {
        return fi_eq_open(fabric_.fabric(), &attributes, made, nullptr);
    });
    check("fi_ep_bind", fi_ep_bind(get(), &events_->fid, 0));
}

void Endpoint::keep_up() noexcept {
    sweep();
    for (fi_eq_err_entry entry{}; events_ && fi_eq_readerr(events_.get(), &entry, 0) > 0;
         entry = {})
        WEFT_LOG(diag, "{} reports a failure of its own: {} ({})", fabric_.offer().provider(),
                 error_text(entry.err), entry.prov_errno);
}

fi_addr_t Endpoint::resolve(const std::string& name) {
    if (const auto known = resolved_.find(name); known != resolved_.end())
        return known->second;
    // The provider reads as much as its own names have, or up to a null.
    alignas(std::max_align_t) std::array<char, PortAddress::longest_name + 1> padded{};
    std::ranges::copy(name, padded.begin());
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    const int count = fi_av_insert(addresses_.get(), padded.data(), 1, &address, 0, nullptr);
    check("fi_av_insert", count == 0 ? -FI_EADDRNOTAVAIL : count);
    return resolved_[name] = address;
}

Endpoint::Event Endpoint::take_failure() noexcept {
    // A later release has a longer entry, which it may fill whatever version was asked for.
    struct {
        fi_cq_err_entry entry;
        std::array<std::uint64_t, 4> room;
    } failure{};
    if (fi_cq_readerr(completions_.get(), &failure.entry, 0) != 1)
        return {nullptr, 0, FI_EOTHER};
    const fi_cq_err_entry& entry = failure.entry;
    WEFT_LOG(diag, "{} reports a failure: {} ({})", fabric_.offer().provider(),
             error_text(entry.err), entry.prov_errno);
    return {entry.op_context, 0, entry.err != 0 ? std::abs(entry.err) : FI_EOTHER};
}

int Endpoint::register_memory(std::span<std::byte> bytes, std::uint64_t access, Pin& pin) noexcept {
    fid_mr* region = nullptr;
    int result = -FI_ENOKEY;
    for (int attempt = 0; attempt < key_attempts && result == -FI_ENOKEY; ++attempt)
        result = fi_mr_reg(fabric_.domain(), bytes.data(), bytes.size(), access, 0,
                           fabric_.demands(FI_MR_PROV_KEY) ? 0 : fabric_.next_key(), 0, &region,
                           nullptr);
    if (result != 0)
        return result;
    pin.region.reset(region);
    if (fabric_.demands(FI_MR_ENDPOINT)) {
        result = fi_mr_bind(region, &endpoint_->fid, 0);
        result = result != 0 ? result : fi_mr_enable(region);
    }
    pin.descriptor = fi_mr_desc(region);
    pin.key = fi_mr_key(region);
    pin.origin = fabric_.demands(FI_MR_VIRT_ADDR) ? 0 : ucs::address_of(bytes.data());
    return result;
}

SharedPin Endpoint::pin_exactly(std::span<std::byte> bytes, std::uint64_t access) {
    auto pin = std::make_shared<Pin>();
    int result = register_memory(bytes, access, *pin);
    if (result == -FI_ENOMEM && clear_cache())
        result = register_memory(bytes, access, *pin);
    check("fi_mr_reg", result);
    return pin;
}

std::shared_ptr<uct::Pin> Endpoint::pin(uct::Pages pages) noexcept {
    try {
        auto pin = std::make_shared<Pin>();
        // A provider pins memory for writing only if it may be the target of a read.
        errno = -register_memory({reinterpret_cast<std::byte*>(pages.begin), pages.size()},
                                 FI_READ | FI_WRITE, *pin);
        return errno == 0 ? pin : nullptr;
    } catch (const std::bad_alloc&) {
        errno = ENOMEM;
        return nullptr;
    }
}

SharedPin Endpoint::pin_for_transfer(std::span<std::byte> bytes, std::uint64_t access) noexcept {
    try {
        // A cached pin has whole pages and outlives the transfer, so no peer gets its key.
        const bool may_cache = fabric_.pins_pages() && (access & FI_REMOTE_READ) == 0;
        if (const auto cached = may_cache ? pin_through_cache(bytes) : nullptr)
            return std::static_pointer_cast<Pin>(cached);
        try {
            return pin_exactly(bytes, access);
        } catch (const ucs::Error& error) {
            explain_failure(fabric_.offer().domain(), error);
        }
    } catch (const std::bad_alloc&) {
        // The data goes as messages.
    }
    return nullptr;
}

} // namespace weft::ofi
