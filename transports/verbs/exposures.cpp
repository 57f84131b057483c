#include "transports/verbs/exposures.hpp"

#include "transports/verbs/rc_channel.hpp"

namespace weft::verbs {

bool Exposures::post_bind(Connection& connection, Exposure& exposure, std::span<std::byte> bytes,
                          std::uint16_t note) noexcept {
    // An unbinding is signalled, so that the window and the pin are soon free.
    ibv_send_wr label{};
    carrier_.label(connection, label, bytes.empty(), note);
    exposure.request = connection.last_posted();
    ibv_mw_bind bind{label.wr_id,
                     label.send_flags,
                     {exposure.pin->region.get(), ucs::address_of(bytes.data()), bytes.size(),
                      bytes.empty() ? 0U : unsigned{IBV_ACCESS_REMOTE_READ}}};
    if (ibv_bind_mw(connection.get(), exposure.window.get(), &bind) == 0)
        return true;
    connection.channel->on_error(connection, "binding a memory window was refused; set "
                                             "WEFT_IB_MEMORY_WINDOWS=n");
    return false;
}

std::optional<std::uint32_t> Exposures::bind(Connection& connection, SharedPin pin,
                                             std::span<std::byte> bytes, std::uint16_t note) {
    MwHandle window = carrier_.take_window();
    if (!window)
        return std::nullopt;
    // Its place is made first: once the request is posted, the window has to stay.
    const std::uint32_t key = ibv_inc_rkey(window->rkey);
    auto entry =
        open_.extract(open_.emplace(key, Exposure{std::move(pin), std::move(window)}).first);
    if (!post_bind(connection, entry.mapped(), bytes, note))
        return std::nullopt;
    entry.key() = entry.mapped().window->rkey;
    return open_.insert(std::move(entry)).position->first;
}

std::uint32_t Exposures::add(SharedPin pin) {
    const std::uint32_t key = pin->region->rkey;
    open_.emplace(key, Exposure{std::move(pin)});
    return key;
}

void Exposures::release(Connection* connection, std::uint32_t key, std::uint16_t note) noexcept {
    const auto entry = open_.extract(key);
    if (entry.empty() || !entry.mapped().window || !carrier_.has_room(connection))
        return;
    try {
        Exposure& exposure = closing_.emplace_back(std::move(entry.mapped()));
        post_bind(*connection, exposure, {static_cast<std::byte*>(exposure.pin->region->addr), 0},
                  note);
    } catch (const std::bad_alloc&) {
        // Freeing the window closes it too.
    }
}

bool Exposures::is_binding(const Connection& connection, std::uint32_t key) const noexcept {
    const auto found = open_.find(key);
    return found != open_.end() && found->second.window &&
           !connection.is_retired(found->second.request);
}

void Exposures::on_retired(const Connection& connection) noexcept {
    for (; !closing_.empty() && connection.is_retired(closing_.front().request);
         closing_.pop_front())
        carrier_.keep_window(std::move(closing_.front().window));
}

} // namespace weft::verbs
