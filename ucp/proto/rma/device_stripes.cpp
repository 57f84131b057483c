#include "ucp/proto/rma/device_stripes.hpp"

#include "ucp/proto/rma/by_device.hpp"
#include "ucp/proto/rma/by_messages.hpp"
#include "ucp/proto/rma/stripes.hpp"

namespace weft::ucp::rma {

namespace {

// A transport may call a shorter write done before it has arrived, and a share needs a completion.
constexpr std::size_t least_device_share = 64 * ucs::KiB + 1;
constexpr std::size_t device_share_grain = 4 * ucs::KiB;

class DeviceStripes;

struct DeviceShare : Posted<DeviceShare> {
    /// copying → reading_back → ended, or copying → ended. A share that moves to the lane starts
    /// again.
    ///
    /// An acknowledgement says that the target's device has the bytes, and not that its memory
    /// does. What follows on the lane is ordered behind the writes of that device alone. So a put
    /// reads its last byte back on each other rail, and a read can't pass those writes.
    enum class Stage : std::uint8_t { copying, reading_back, ended };

    bool is_due() const noexcept { return stage != Stage::ended && !is_posted(); }
    void on_completion(Status status) noexcept;

    void move_to_lane() noexcept {
        rail = nullptr;
        stage = Stage::copying;
    }

    DeviceStripes* owner = nullptr;
    uct::Channel* rail = nullptr; ///< null for whichever channel is the lane
    std::size_t begin = 0;
    std::size_t length = 0;
    Stage stage = Stage::ended;
    std::byte last_byte{};
};

using DeviceShares = std::array<DeviceShare, most_rails>;

/// What a rail can't do moves to the lane. If the lane's device can't either, the whole operation
/// goes as messages, once nothing is posted any more.
class DeviceStripes final : public Access {
public:
    using Stage = DeviceShare::Stage;

    DeviceStripes(const Description& what, Order order, const RemoteKey* key,
                  DeviceShares* shares) noexcept
        : Access(what, order), key_(*key), shares_(*shares) {
        key_.retain();
        for (DeviceShare& share : shares_)
            share.owner = this;
        loosen(Order::off_lane);
        trace("several devices");
    }

    void on_share_end(DeviceShare& share, Status status) noexcept {
        if (status == UCS_OK) {
            step(share);
        } else if (share.rail != nullptr) {
            share.move_to_lane();
        } else {
            explain_device_error(peer(), what().name(), status);
            return finish(status);
        }
        if (is_complete())
            finish(UCS_OK);
        else if (!request().linked() && (needs_messages_ || !post_due()))
            peer().queues.push_data(request());
    }

private:
    bool is_complete() const noexcept {
        return std::ranges::all_of(
            shares_, [](const DeviceShare& share) { return share.stage == Stage::ended; });
    }

    bool advance() noexcept override {
        if (!needs_messages_ && post_due()) {
            is_complete() ? finish(UCS_OK) : request().leave_queue();
            return true;
        }
        if (!needs_messages_ || std::ranges::any_of(shares_, &DeviceShare::is_posted))
            return false;
        release_own();
        request().start<ByMessages>(what(), order());
        return true;
    }

    /// True if no share is left to post.
    bool post_due() noexcept {
        for (DeviceShare& share : shares_)
            while (share.is_due() && !needs_messages_ && post(share)) {
            }
        return std::ranges::none_of(shares_, &DeviceShare::is_due);
    }

    uct::Channel& channel_of(const DeviceShare& share) const noexcept {
        return share.rail != nullptr ? *share.rail : peer().lane.channel();
    }

    /// False if the share has to wait.
    bool post(DeviceShare& share) noexcept {
        uct::Channel& channel = channel_of(share);
        if (uct::is_connecting(channel) || peer().lane.paths.is_held())
            return false;
        // A rail that has been abandoned takes nothing more.
        const std::optional<Grant> grant =
            share.rail == nullptr || peer().lane.paths.find(channel)->is_ready()
                ? open_on(channel, key_)
                : std::nullopt;
        const Status status =
            grant ? transfer(share, *channel.remote_access(), *grant) : UCS_ERR_UNSUPPORTED;
        if (status == uct::busy)
            return false;
        if (share.note_result(channel, status))
            return true;
        if (status == uct::done)
            step(share);
        else if (share.rail != nullptr)
            share.move_to_lane();
        else
            needs_messages_ = true;
        return true;
    }

    Status transfer(DeviceShare& share, uct::RemoteAccess& device, Grant grant) const noexcept {
        const std::uint64_t address = what().address + share.begin;
        if (share.stage == Stage::reading_back)
            return device.transfer(uct::Direction::read, {&share.last_byte, 0, 1},
                                   address + share.length - 1, grant, share);
        std::byte* local = static_cast<std::byte*>(data().region().base) + share.begin;
        return device.transfer(what().direction(), {local, 0, share.length}, address, grant, share);
    }

    void step(DeviceShare& share) const noexcept {
        if (share.stage == Stage::copying && share.rail != nullptr && what().is_put()) {
            share.stage = Stage::reading_back;
            return;
        }
        peer().lane.paths.count_bulk(channel_of(share), share.length);
        share.stage = Stage::ended;
    }

    bool survives_loss_of(uct::Channel& channel) noexcept override {
        for (DeviceShare& share : shares_) {
            if (share.stage == Stage::ended ||
                (share.rail != &channel && !share.is_posted_on(channel)))
                continue;
            if (peer().ending())
                return false;
            share.cancel_posted();
            share.move_to_lane();
            if (!request().linked())
                peer().queues.push_data(request());
        }
        return true;
    }

    void release_own() noexcept {
        for (DeviceShare& share : shares_)
            share.cancel_posted();
        delete &shares_;
        key_.release();
    }

    void release(Status status) noexcept override {
        release_own();
        Access::release(status);
    }

    const RemoteKey& key_; ///< referenced
    DeviceShares& shares_; ///< owned; those that are not used have ended from the start
    bool needs_messages_ = false;
};

void DeviceShare::on_completion(Status status) noexcept {
    owner->on_share_end(*this, status);
}

/// Gives each further rail its share by speed, from the back, and the lane the rest. False if that
/// is everything.
bool share_out(DeviceShares& shares, const Rails& rails, const RemoteKey& key,
               std::size_t length) noexcept {
    std::size_t end = length;
    std::size_t count = 1;
    for (const Paths::Path* path : rails.all().subspan(1)) {
        const double part = path->channel->attributes().bandwidth / rails.bandwidth();
        const std::size_t size = static_cast<std::size_t>(static_cast<double>(length) * part) /
                                 device_share_grain * device_share_grain;
        if (size < least_device_share || end - size < least_device_share ||
            !open_on(*path->channel, key))
            continue;
        DeviceShare& share = shares[count++];
        share.rail = path->channel;
        share.begin = end -= size;
        share.length = size;
    }
    shares.front().length = end;
    for (DeviceShare& share : std::span(shares).first(count))
        share.stage = DeviceShare::Stage::copying;
    return count > 1;
}

} // namespace

bool stripe_over_devices(Request& request, const Description& what, const RemoteKey& key) noexcept {
    const std::size_t length = request.data.length();
    // A put needs the right to read as well, to read back.
    if (length < least_striped || !request.data.contiguous() ||
        !key.extent.allows(what.address, length, remote_read))
        return false;
    Lane& lane = request.peer->lane;
    const Rails rails(lane.paths, lane.channel());
    std::unique_ptr<DeviceShares> shares(rails.all().size() > 1 ? new (std::nothrow) DeviceShares
                                                                : nullptr);
    if (!shares || !share_out(*shares, rails, key, length))
        return false;
    request.start<DeviceStripes>(what, request.as<Access>().order(), &key, shares.release());
    return true;
}

} // namespace weft::ucp::rma
