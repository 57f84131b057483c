#include "ucp/datatype/staging.hpp"

#include "ucs/copy.hpp"
#include "ucs/profile/profile.hpp"

namespace weft::ucp {

Status Staging::read(uct::Accelerator& accelerator, const void* address,
                     std::span<std::byte> target) noexcept {
    Staging staging(accelerator, {const_cast<void*>(address), 0, target.size()});
    staging.pack(nullptr, 0, target);
    return staging.finish(nullptr);
}

Status Staging::write(uct::Accelerator& accelerator, void* address, ucs::Bytes source) noexcept {
    Staging staging(accelerator, {address, 0, source.size()});
    staging.unpack(nullptr, 0, source);
    return staging.finish(nullptr);
}

/// Gives the turn a stage that the CPU may touch.
bool Staging::make_ready(Turn& turn) noexcept {
    if (std::exchange(turn.copying, false)) {
        WEFT_PROFILE(staging, "wait for the device", 0);
        const Status status = turn.stage->wait();
        failure_ = failure_ != UCS_OK ? failure_ : status;
    }
    if (failure_ == UCS_OK && !turn.stage && !(turn.stage = accelerator_.take_stage()))
        failure_ = UCS_ERR_NO_MEMORY;
    return failure_ == UCS_OK;
}

void Staging::await_program_copies(uct::Stage& stage) const noexcept {
    if (region_.pieces == 0)
        return stage.await_program_copies(region_.base);
    for (const iovec& piece : std::span(static_cast<const iovec*>(region_.base), region_.pieces))
        stage.await_program_copies(piece.iov_base);
}

void Staging::start(Turn& turn, uct::Direction direction) noexcept {
    if (!std::exchange(started_, true))
        await_program_copies(*turn.stage);
    std::size_t staged = 0;
    const auto copy = [&](const ucs::Rows& rows) {
        if (failure_ == UCS_OK)
            failure_ = turn.stage->start(direction, rows, staged);
        staged += rows.size();
    };
    turn.copying = true;
    const std::size_t size = turn.end - turn.begin;
    if (layout_)
        return layout_->for_each_rows(region_.base, turn.begin, size, copy);
    while (staged < size) {
        const std::span<std::byte> run = walker_.run_at(region_, turn.begin + staged);
        copy({run.data(), std::min(run.size(), size - staged), 1, 0});
    }
}

void Staging::fetch(Turn& turn, std::size_t offset) noexcept {
    if (offset == region_.length || !make_ready(turn))
        return;
    turn.begin = offset;
    turn.end = offset + std::min(uct::Stage::size, region_.length - offset);
    WEFT_PROFILE(staging, "copy from the device", turn.end - turn.begin);
    start(turn, uct::Direction::read);
}

std::size_t Staging::pack(void* /*state*/, std::size_t offset,
                          std::span<std::byte> target) noexcept {
    for (std::span<std::byte> rest = target; !rest.empty();) {
        if (!current_.has(offset)) {
            std::swap(current_, other_);
            if (!current_.has(offset))
                fetch(current_, offset);
            fetch(other_, current_.end);
        }
        if (!make_ready(current_))
            return 0;
        const std::size_t size = std::min(rest.size(), current_.end - offset);
        ucs::copy(rest.data(), current_.stage->bytes() + (offset - current_.begin), size);
        rest = rest.subspan(size);
        offset += size;
    }
    if (offset == region_.length)
        give_back_stages();
    return target.size();
}

void Staging::write_out() noexcept {
    if (!std::exchange(unwritten_, false))
        return;
    WEFT_PROFILE(staging, "copy to the device", current_.end - current_.begin);
    start(current_, uct::Direction::write);
    std::swap(current_, other_);
}

Status Staging::unpack(void* /*state*/, std::size_t offset, ucs::Bytes source) noexcept {
    if (offset != current_.end)
        write_out();
    while (!source.empty() && make_ready(current_)) {
        if (!std::exchange(unwritten_, true))
            current_.begin = offset;
        const std::size_t staged = offset - current_.begin;
        const std::size_t size = std::min(source.size(), uct::Stage::size - staged);
        ucs::copy(current_.stage->bytes() + staged, source.data(), size);
        source = source.subspan(size);
        current_.end = offset += size;
        if (staged + size == uct::Stage::size)
            write_out();
    }
    return failure_;
}

Status Staging::finish(void* /*state*/) noexcept {
    write_out();
    give_back_stages();
    return failure_;
}

void Staging::give_back_stages() noexcept {
    for (Turn* turn : {&current_, &other_}) {
        // After a failure, nobody knows what state a stage is in.
        if (turn->stage && make_ready(*turn))
            accelerator_.give_back(std::move(turn->stage));
        *turn = {};
    }
}

} // namespace weft::ucp
