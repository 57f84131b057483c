#include "ucp/proto/rma/sgl.hpp"

#include "ucp/core/composite.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/direct.hpp"
#include "ucp/proto/rma/recallable.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// One call of `copy_sgl`.
class SglCall {
public:
    SglCall(Endpoint& endpoint, uct::Direction direction, const Sgl& sgl) noexcept
        : endpoint_(endpoint), peer_(endpoint.peer()),
          sgl_(sgl), what_{.type = Description::type_for(direction), .is_listed = true},
          access_(what_.is_put() ? remote_write : remote_read) {}

    Status check_all(bool immediate_only) const noexcept {
        bool is_immediate = is_unfenced(peer_);
        const RemoteKey* checked = nullptr;
        for (std::size_t i = 0; i < sgl_.count(); ++i) {
            const Target there = target(i);
            const std::size_t length = sgl_.buffer(i).count;
            if (length == 0 || (checked != nullptr && there.key == checked &&
                                checked->extent.covers(there.address, length)))
                continue;
            if (const Status status = check(what_.name(), peer_, there, length, access_);
                status != UCS_OK)
                return status;
            checked = there.key;
            is_immediate = is_immediate && is_mapped(peer_, *checked, what_);
        }
        return immediate_only && !is_immediate && peer_.status() == UCS_OK ? UCS_ERR_NO_RESOURCE
                                                                           : UCS_OK;
    }

    /// Throws `std::bad_alloc`.
    void post_all(Composite& whole) const {
        std::vector<std::size_t> listed = post_unlisted(whole);
        const auto key_of = [&](std::size_t index) { return sgl_.key(index); };
        if (!std::ranges::is_sorted(listed, {}, key_of))
            std::ranges::sort(listed, {},
                              [&](std::size_t index) { return std::pair(key_of(index), index); });
        for (std::span rest(listed); !rest.empty() && !whole.has_failed();) {
            const std::size_t count =
                std::ranges::upper_bound(rest, key_of(rest[0]), {}, key_of) - rest.begin();
            post_list(whole, rest.first(count));
            rest = rest.subspan(count);
        }
    }

private:
    Target target(std::size_t index) const noexcept {
        return {reinterpret_cast<const RemoteKey*>(sgl_.key(index)), sgl_.address(index)};
    }

    /// From this length an element does better alone: a device moves it with no copy, the target
    /// shares its single copy, or a socket takes it from where it lies.
    std::size_t least_alone() const noexcept {
        return peer_.lane.plan().attributes.copier == uct::Copier::device
                   ? uct::Region::least_direct_piece
                   : uct::Assistance::least_shared_transfer;
    }

    /// Gives the indices of the elements that are left for lists. Recallable messages are faster
    /// than single copy while the target polls, so elements go that way until one can't.
    std::vector<std::size_t> post_unlisted(Composite& whole) const {
        const std::size_t alone = least_alone();
        std::vector<std::size_t> listed;
        for (std::size_t i = 0; i < sgl_.count() && !whole.has_failed(); ++i) {
            const Buffer here = sgl_.buffer(i);
            const Target there = target(i);
            if (here.count == 0)
                continue;
            std::size_t length = 0;
            const bool on_hosts = here.is_plain(length) && !there.key->extent.is_on_accelerator();
            const bool by_message = listed.empty() && is_recallable(peer_, *there.key, length);
            if (on_hosts && (by_message || there.key->memory.mapped != nullptr) &&
                try_copy(peer_, what_.direction(), here, there))
                continue;
            if (on_hosts && length < alone && !by_message) {
                if (listed.empty())
                    listed.reserve(sgl_.count() - i);
                listed.push_back(i);
            } else {
                whole.follow(copy(endpoint_, what_.direction(), here, there,
                                  {.callback = whole.add_part()}));
            }
        }
        return listed;
    }

    /// For elements that have the same key. `Access::remote_list` describes the list.
    void post_list(Composite& whole, std::span<const std::size_t> indices) const {
        const std::size_t count = indices.size();
        auto list = std::make_unique_for_overwrite<iovec[]>(2 * count + 1);
        std::size_t length = 0;
        std::uint64_t first = UINT64_MAX;
        std::uint64_t end = 0;
        for (std::size_t i = 0; i < count; ++i) {
            const Buffer here = sgl_.buffer(indices[i]);
            const std::uint64_t address = sgl_.address(indices[i]);
            list[i] = {here.base, here.count};
            list[count + i] = {reinterpret_cast<void*>(address), here.count};
            length += here.count;
            first = std::min(first, address);
            end = std::max(end, address + here.count);
        }
        list[2 * count] = {reinterpret_cast<void*>(first), end - first};

        const Reporting part{.callback = whole.add_part()};
        whole.follow(
            endpoint_.worker().requests.post({}, Cursor::Use::pack, part, [&](Request& request) {
                request.data.open_list(std::move(list), count, length);
                return begin(endpoint_, request, what_, {target(indices[0]).key, first},
                             {0, end - first}, part);
            }));
    }

    Endpoint& endpoint_;
    Peer& peer_;
    const Sgl& sgl_;
    Description what_;
    std::uint32_t access_;
};

} // namespace

ucs_status_ptr_t copy_sgl(Endpoint& endpoint, uct::Direction direction, const Sgl& sgl,
                          const Reporting& reporting) noexcept {
    const SglCall call(endpoint, direction, sgl);
    return endpoint.worker().requests.post({}, Cursor::Use::pack, reporting, [&](Request& request) {
        request.stake = Stake::access;
        if (const Status status = call.check_all(reporting.immediate_only); status != UCS_OK)
            return status;
        WEFT_LOG(data, "SGL of {} elements for {}", sgl.count(), endpoint.peer().describe());
        auto& whole = request.start<Composite>();
        Status status = UCS_OK;
        try {
            call.post_all(whole);
        } catch (const std::bad_alloc&) {
            WEFT_LOG(error, "out of memory for an SGL of {} elements; split it", sgl.count());
            status = UCS_ERR_NO_MEMORY;
        }
        whole.end_part(status);
        return UCS_OK;
    });
}

} // namespace weft::ucp::rma
