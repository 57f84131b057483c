#pragma once

#include "ucs/list.hpp"
#include "ucs/slot_map.hpp"
#include "ucs/spin_lock.hpp"
#include "uct/alert.hpp"

#include <algorithm>
#include <memory>
#include <unordered_map>

namespace weft::uct {

/// Owns the channels of a port that is behind a lock, from their making until the port's owner has
/// heard of their end. Every call but `in_use` needs that lock. A channel leaves its list as it
/// goes.
template <class Channel, class Tag>
class ChannelTable {
public:
    // These know only the channels that have not ended.

    Channel* find(ucs::SlotId id) const noexcept { return by_id_.find(id); }
    Channel* find_remote(std::uint64_t port) const noexcept {
        const auto known = by_remote_.find(port);
        return known != by_remote_.end() ? known->second : nullptr;
    }
    std::size_t size() const noexcept { return by_remote_.size(); }
    bool empty() const noexcept { return living_.empty(); }
    Channel* first() const noexcept { return living_.first(); }
    Channel* after(const Channel& channel) const noexcept { return living_.after(channel); }

    /// Calls `check` with those that have gone unchecked for longest. It may end any channel.
    template <class Check>
    void check_some(std::size_t most, Check&& check) noexcept {
        for (std::size_t i = std::min(size(), most); i != 0 && !empty(); --i) {
            Channel& channel = living_.front();
            living_.push_back(channel);
            check(channel);
        }
    }

    bool in_use() const noexcept { return in_use_; }
    bool has_ended() const noexcept { return !ended_.empty(); }

    /// Gives it its id. The first one gets the owner to poll. Throws `std::bad_alloc`.
    Channel& add(std::unique_ptr<Channel> channel, const Alert& alert) {
        channel->id = by_id_.insert(*channel);
        try {
            by_remote_.emplace(channel->remote().id, channel.get());
        } catch (const std::bad_alloc&) {
            by_id_.erase(channel->id);
            throw;
        }
        living_.push_new(*channel);
        if (!in_use_.exchange(true))
            alert.call_attention();
        return *channel.release();
    }

    void note_failure(Channel& channel) noexcept {
        by_remote_.erase(channel.remote().id);
        by_id_.erase(channel.id);
        ended_.push_back(channel);
    }

    /// Tells the owner, without the lock, of each that has ended and has no message left, and
    /// deletes it. Gives their number.
    [[gnu::noinline]] unsigned report_failures(Receiver& owner,
                                               std::unique_lock<ucs::SpinLock>& lock) noexcept {
        unsigned count = 0;
        for (Channel* next = ended_.first(); next != nullptr;) {
            Channel* channel = std::exchange(next, ended_.after(*next));
            if (!channel->has_delivered_all())
                continue;
            lock.unlock();
            owner.on_failure(*channel, *channel->failure());
            lock.lock();
            delete channel;
            ++count;
        }
        in_use_ = !living_.empty() || !ended_.empty();
        return count;
    }

    /// The port's last call, made while all that the channels use is still there.
    void delete_all() noexcept {
        ended_.splice(living_);
        while (const Channel* channel = ended_.first())
            delete channel;
    }

private:
    std::unordered_map<std::uint64_t, Channel*> by_remote_;
    ucs::SlotMap<Channel> by_id_;
    ucs::List<Channel, Tag> living_; ///< the longest unchecked first
    ucs::List<Channel, Tag> ended_;
    std::atomic<bool> in_use_ = false;
};

} // namespace weft::uct
