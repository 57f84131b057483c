#pragma once

#include "transports/fabric/channel.hpp"

#include <memory>
#include <unordered_map>

namespace weft::fabric {

/// Owns a port's channels, from their making until the port's owner has heard of their end. Every
/// call but `in_use` needs the port's lock.
class ChannelTable {
public:
    // These see only the channels that have not ended.

    Channel* find(ucs::SlotId id) const noexcept { return by_id_.find(id); }
    Channel* find_remote(std::uint64_t port) const noexcept {
        const auto known = by_remote_.find(port);
        return known != by_remote_.end() ? known->second : nullptr;
    }
    std::size_t size() const noexcept { return by_remote_.size(); }
    bool empty() const noexcept { return living_.empty(); }

    /// Calls `visit` with up to `most` channels, starting with the one that has gone unvisited for
    /// longest. `visit` may end any channel.
    template <class Visit>
    void visit_some(std::size_t most, Visit&& visit) noexcept {
        for (std::size_t i = std::min(size(), most); i != 0 && !empty(); --i) {
            Channel& channel = living_.front();
            living_.push_back(channel);
            visit(channel);
        }
    }

    template <class Visit>
    void visit_all(Visit&& visit) noexcept {
        visit_some(size(), visit);
    }

    /// Whether it has any channel, ended or not.
    bool in_use() const noexcept { return in_use_; }
    bool has_ended() const noexcept { return !ended_.empty(); }

    /// Gives the channel its id. Throws `std::bad_alloc`.
    Channel& add(std::unique_ptr<Channel> channel) {
        channel->id_ = by_id_.insert(*channel);
        try {
            by_remote_.emplace(channel->remote_port(), channel.get());
        } catch (const std::bad_alloc&) {
            by_id_.erase(channel->id());
            throw;
        }
        living_.push_new(*channel);
        in_use_ = true;
        return *channel.release();
    }

    void note_end(Channel& channel) noexcept {
        by_remote_.erase(channel.remote_port());
        by_id_.erase(channel.id());
        ended_.push_back(channel);
    }

    /// Calls `report` with each channel that has ended and has no message left in the inbox, and
    /// then deletes it. Gives their number. `report` may release the lock.
    template <class Report>
    unsigned delete_ended(Report&& report) noexcept {
        unsigned count = 0;
        for (Channel* next = ended_.first(); next != nullptr;) {
            Channel* channel = std::exchange(next, ended_.after(*next));
            if (channel->has_delivered_all())
                channel->collect_arrivals();
            if (!channel->has_delivered_all())
                continue;
            report(*channel);
            delete channel;
            ++count;
        }
        in_use_ = !living_.empty() || !ended_.empty();
        return count;
    }

    /// The last call, made while all that the channels use is still there.
    void delete_all() noexcept {
        ended_.splice(living_);
        while (const Channel* channel = ended_.first())
            delete channel;
    }

private:
    std::unordered_map<std::uint64_t, Channel*> by_remote_;
    ucs::SlotMap<Channel> by_id_;
    ucs::List<Channel, InTable> living_; ///< the longest unvisited first
    ucs::List<Channel, InTable> ended_;
    std::atomic<bool> in_use_ = false;
};

} // namespace weft::fabric
