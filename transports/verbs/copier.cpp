#include "transports/verbs/copier.hpp"

#include "transports/verbs/rc_channel.hpp"
#include "ucs/serial.hpp"

namespace weft::verbs {

namespace {

constexpr std::size_t requests_per_post = 8;
constexpr std::size_t most_request_bytes = ucs::MiB;
constexpr std::uint8_t most_failures = 3;

} // namespace

std::unique_ptr<Operation> Operation::to_copy(DeviceMemory& memory, uct::Direction direction,
                                              const uct::Region& local, std::size_t offset,
                                              std::size_t max_piece) noexcept {
    try {
        auto operation = std::make_unique<Operation>();
        operation->direction = direction;
        operation->local = {local, offset, local.length - offset};
        if (operation->local.length <= most_staged) {
            if (direction == uct::Direction::read)
                return operation;
            Buffer* copy = Buffer::make(operation->local.length);
            if (copy == nullptr)
                return nullptr;
            operation->kept.push_new(*copy);
            operation->local.copy_to(copy->data);
            return operation;
        }
        max_piece = std::min(max_piece, most_request_bytes);
        const auto add_run = [&](std::span<std::byte> run, std::size_t /*at*/) {
            const SharedPin& pin = operation->pins.emplace_back(memory.pin_locally(run, direction));
            for (std::size_t at = 0; pin && at < run.size(); at += max_piece)
                operation->pieces.push_back(
                    {ucs::address_of(&run[at]),
                     static_cast<std::uint32_t>(std::min(max_piece, run.size() - at)),
                     pin->region->lkey});
            return pin != nullptr;
        };
        return operation->local.for_each_run(add_run) ? std::move(operation) : nullptr;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

std::unique_ptr<Operation> Operation::to_apply(const uct::DeviceAtomic& atomic,
                                               std::uint64_t& before) noexcept {
    std::unique_ptr<Operation> operation(new (std::nothrow) Operation);
    if (operation) {
        operation->atomic = atomic;
        operation->local = {{&before, 0, sizeof before}, 0, sizeof before};
    }
    return operation;
}

Copier::~Copier() {
    unlink();
    for (ucs::List<Operation>* list : {&ended_, &posted_, &waiting_})
        while (const Operation* operation = list->first())
            delete operation;
}

void Copier::add(std::unique_ptr<Operation> operation) noexcept {
    operation->serial = ++begun_;
    if (operation->completion != nullptr)
        operation->completion->handle = operation.get();
    ++count_;
    waiting_.push_new(*operation.release());
}

// Posting.

bool Copier::post(Connection& connection) noexcept {
    for (std::size_t count = requests_per_post; count == requests_per_post;) {
        std::array<ibv_send_wr, requests_per_post> requests;
        std::array<std::array<ibv_sge, QueuePair::most_pieces>, requests_per_post> pieces;
        for (count = 0; count < requests.size() && !waiting_.empty() &&
                        describe_next(connection, requests[count], pieces[count]);
             ++count)
            if (count != 0)
                requests[count - 1].next = &requests[count];
        if (count != 0 && !resources_.post(connection, requests[0])) {
            channel_.on_error(connection, "a request was refused");
            return true;
        }
    }
    must_confirm_ = must_confirm_ && !resources_.post_signalled(connection);
    if (!waiting_.empty() || must_confirm_)
        return false;
    const bool must_signal = std::exchange(must_signal_, false) && !connection.is_all_signalled();
    if (must_signal && !resources_.post_signalled(connection))
        must_signal_ = true;
    return !must_signal_;
}

bool Copier::must_await_writes(const Connection& connection,
                               const Operation& operation) const noexcept {
    return resources_.port.device.has(Quirk::completes_fetches_with_writes) &&
           operation.direction == uct::Direction::read &&
           !connection.is_retired(connection.last_write) &&
           !channel_.must_confirm_read(operation.is_staged()
                                           ? operation.local.length
                                           : operation.pieces[operation.pieces_posted].length);
}

bool Copier::describe_next(Connection& connection, ibv_send_wr& request,
                           std::span<ibv_sge, QueuePair::most_pieces> pieces) noexcept {
    if (!resources_.has_room(&connection))
        return false;
    Operation& operation = waiting_.front();
    if (last_suspect_ && !posted_.empty())
        return false;
    if (last_suspect_ && ucs::is_after(operation.serial, *last_suspect_))
        last_suspect_.reset();
    if (must_await_writes(connection, operation)) {
        must_confirm_ = must_confirm_ || !connection.is_all_signalled();
        return false;
    }
    request = {.sg_list = pieces.data(),
               .opcode = operation.direction == uct::Direction::read ? IBV_WR_RDMA_READ
                                                                     : IBV_WR_RDMA_WRITE};
    if (operation.atomic)
        describe_atomic(request, *operation.atomic, operation.address, operation.key);
    else
        request.wr.rdma = {operation.address + operation.bytes_posted, operation.key};

    if (operation.is_staged()) {
        if (!stage(connection, operation, request, pieces[0]))
            return false;
    } else {
        const std::size_t limit =
            std::min(resources_.port.device.max_transfer(), most_request_bytes);
        std::size_t count = 0;
        for (std::size_t size = 0;
             count < connection.max_pieces(request.opcode) &&
             operation.pieces_posted < operation.pieces.size() &&
             (size += operation.pieces[operation.pieces_posted].length) <= limit;
             ++count) {
            pieces[count] = operation.pieces[operation.pieces_posted++];
            operation.bytes_posted += pieces[count].length;
        }
        request.num_sge = static_cast<int>(count);
        // A long request is always signalled, since its completion costs little beside it.
        resources_.label(connection, request, true);
    }
    std::size_t bytes = 0;
    for (const ibv_sge& piece : pieces.first(request.num_sge))
        bytes += piece.length;
    if (request.opcode == IBV_WR_RDMA_READ && channel_.must_confirm_read(bytes))
        must_confirm_ = true;
    operation.last_request = connection.last_posted();
    if (operation.pieces_posted == operation.pieces.size())
        posted_.push_back(operation);
    return true;
}

bool Copier::stage(Connection& connection, Operation& operation, ibv_send_wr& request,
                   ibv_sge& piece) noexcept {
    const Buffer* source = operation.kept.first();
    RegisteredBuffer* buffer = nullptr;
    if (source != nullptr && source->size <= connection.max_inline()) {
        request.send_flags = IBV_SEND_INLINE;
    } else {
        buffer = resources_.take_buffer(connection);
        if (buffer == nullptr)
            return false;
        buffer->size = static_cast<std::uint32_t>(operation.local.length);
        if (source != nullptr)
            std::memcpy(buffer->data, source->data, source->size);
    }
    piece = buffer != nullptr ? piece_of(*buffer) : inline_piece_of(source->bytes());
    request.num_sge = 1;
    resources_.label(connection, request, operation.completion != nullptr || last_suspect_);
    if (buffer != nullptr)
        connection.hold(*buffer);
    operation.buffer = buffer;
    return true;
}

// Ending.

void Copier::on_retired(Connection& connection) noexcept {
    while (!posted_.empty() && connection.is_retired(posted_.front().last_request)) {
        Operation& operation = posted_.front();
        if (operation.withdrawals && channel_.has_withdrawn_since(*operation.withdrawals)) {
            end(operation, UCS_ERR_REJECTED);
            continue;
        }
        if (operation.is_staged() && operation.direction == uct::Direction::read &&
            !operation.cancelled)
            operation.local.copy_from(operation.buffer->data);
        end(operation, UCS_OK);
    }
}

void Copier::start_over(std::optional<uct::Status> verdict) noexcept {
    if (Operation* partly = waiting_.first(); partly != nullptr && partly->pieces_posted != 0)
        posted_.push_back(*partly);
    if (Operation* oldest = posted_.first(); oldest != nullptr && verdict)
        end(*oldest,
            oldest->withdrawals && verdict == UCS_ERR_INVALID_ADDR ? UCS_ERR_CANCELED : *verdict);
    else if (oldest != nullptr && ++oldest->failures > most_failures)
        end(*oldest, UCS_ERR_IO_ERROR);
    for (Operation* next = posted_.first(); next != nullptr;) {
        Operation& operation = *std::exchange(next, posted_.after(*next));
        operation.pieces_posted = operation.bytes_posted = 0;
        // An atomic that may have been done can't be repeated, and neither can a short write, which
        // may be a flag that the target has seen and cleared since.
        if (operation.cancelled || (!verdict && (operation.atomic || !operation.kept.empty())))
            end(operation, UCS_ERR_IO_ERROR);
    }
    must_confirm_ = false;
    if (!verdict)
        last_suspect_ = begun_;
    posted_.splice(waiting_);
    waiting_.splice(posted_);
}

void Copier::end(Operation& operation, uct::Status status) noexcept {
    if (operation.completion == nullptr) {
        if (status != UCS_OK && !operation.cancelled)
            late_error_ = status;
        return destroy(operation);
    }
    operation.ended = true;
    operation.status = status;
    operation.pins.clear();
    ended_.push_back(operation);
    resources_.port.note_report();
    if (!linked())
        resources_.reporting.push_new(*this);
}

void Copier::destroy(Operation& operation) noexcept {
    delete &operation;
    --count_;
    if (ended_.empty())
        unlink();
}

fabric::Report Copier::take_report() noexcept {
    Operation& operation = ended_.front();
    const fabric::Report report{operation.completion, operation.status};
    destroy(operation);
    return report;
}

std::optional<std::uint32_t> Copier::cancel(Operation& operation) noexcept {
    if (operation.ended || (!is_posted(operation.serial) && operation.pieces_posted == 0)) {
        destroy(operation);
        return std::nullopt;
    }
    operation.completion = nullptr;
    operation.cancelled = true;
    if (operation.is_staged())
        return std::nullopt;
    if (operation.pieces_posted != operation.pieces.size())
        posted_.push_back(operation);
    return operation.serial;
}

bool Copier::is_posted(std::uint32_t serial) const noexcept {
    return !posted_.empty() && !ucs::is_after(posted_.front().serial, serial) &&
           (waiting_.empty() || ucs::is_after(waiting_.front().serial, serial));
}

bool Copier::has_reported(std::uint32_t count) const noexcept {
    return std::ranges::all_of(std::array{&ended_, &posted_, &waiting_}, [&](const auto* list) {
        return list->empty() || begun_ - list->front().serial < begun_ - count;
    });
}

} // namespace weft::verbs
