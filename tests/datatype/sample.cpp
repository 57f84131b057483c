#include "tests/datatype/sample.hpp"

#include "tests/datatype/gpu.hpp"
#include "tests/protocol/support/expect.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace weft::test {

namespace {

// Before any context starts, which would load the host's own driver.
[[maybe_unused]] const bool has_driver = WEFT_HAS_CUDA && (gpu::load(), true);

bool one_in(Random& random, std::size_t cases) {
    return random() % cases == 0;
}

/// Deals the prime factors of `length` out to `count` numbers.
std::vector<std::size_t> factor(Random& random, std::size_t length, std::size_t count) {
    std::vector<std::size_t> factors(count, 1);
    // One takes most, so that there are long rows and large blocks too.
    const std::size_t favourite = random() % count;
    for (std::size_t prime = 2; length > 1; ++prime)
        for (; length % prime == 0; length /= prime)
            factors[one_in(random, 2) ? favourite : random() % count] *= prime;
    return factors;
}

/// Nests the levels in any order and either direction, with or without gaps.
void choose_strides(Random& random, std::size_t element, Levels& levels) {
    std::vector<std::size_t> order(levels.size());
    std::iota(order.begin(), order.end(), 0);
    if (one_in(random, 3))
        std::shuffle(order.begin(), order.end(), random);
    std::size_t inside = element;
    for (const std::size_t index : order) {
        const std::array<std::size_t, 5> gaps{0, 0, 1, pick(random, 1, 12),
                                              std::min(inside, 300UL)};
        const std::size_t stride = inside + gaps[random() % gaps.size()];
        levels[index].stride = static_cast<std::ptrdiff_t>(stride) * (one_in(random, 5) ? -1 : 1);
        inside = stride * levels[index].count;
    }
}

} // namespace

std::size_t pick(Random& random, std::size_t least, std::size_t most) {
    return least + random() % (most - least + 1);
}

std::size_t random_length(Random& random, std::size_t most) {
    constexpr std::array<std::size_t, 8> primes{2, 2, 2, 2, 3, 3, 5, 7};
    most = std::max<std::size_t>(most >> pick(random, 0, 2) * pick(random, 0, 6), 1);
    std::size_t length = 1;
    for (std::size_t next = 1; next <= most; next *= primes[random() % primes.size()])
        length = next;
    return length;
}

std::vector<std::ptrdiff_t> offsets_of(std::size_t element, const Levels& levels) {
    std::vector<std::ptrdiff_t> offsets(element);
    std::iota(offsets.begin(), offsets.end(), 0);
    for (const weft_dt_level_t& level : levels) {
        const std::vector<std::ptrdiff_t> inner = std::exchange(offsets, {});
        for (std::size_t i = 0; i < level.count; ++i)
            for (const std::ptrdiff_t offset : inner)
                offsets.push_back(offset + static_cast<std::ptrdiff_t>(i) * level.stride);
    }
    return offsets;
}

Strided::Strided(std::size_t element, const Levels& levels) {
    expect_ok(weft_dt_create_strided(element, levels.data(), levels.size(), &handle_));
}

Storage::Storage(Place place, std::size_t size) : place_(place), size_(size) {
    if (place == Place::host) {
        address_.reset(static_cast<unsigned char*>(std::calloc(size, 1)), std::free);
        return;
    }
    const auto allocation = std::make_shared<gpu::Allocation>(size);
    address_ = {allocation, allocation->address()};
    fill(0);
}

Message Storage::read() const {
    Message bytes(size_);
    if (place_ == Place::host)
        std::copy_n(address(), size_, bytes.data());
    else
        gpu::copy(bytes.data(), address(), size_);
    return bytes;
}

void Storage::write(const Message& bytes, std::size_t offset) const {
    if (place_ == Place::host) {
        std::ranges::copy(bytes, address() + offset);
        return;
    }
    gpu::copy(address() + offset, bytes.data(), bytes.size());
    gpu::synchronize();
}

std::vector<Shape> all_shapes() {
    std::vector<Shape> shapes;
    for (const Form form : {Form::contiguous, Form::iov, Form::strided, Form::generic})
        for (const Place place : {Place::host, far_place})
            shapes.push_back({form, place});
    return shapes;
}

Sample::Sample(Random& random, Shape shape, std::size_t length, Use use)
    : description_(std::string(shape.place == Place::host ? "host " : "device ") +
                   std::array{"contiguous", "IOV", "strided",
                              "generic"}[static_cast<std::size_t>(shape.form)]) {
    if (shape.form == Form::contiguous)
        offsets_ = offsets_of(length, {}), view_.count = length;
    else if (shape.form == Form::iov)
        lay_out_iov(random, length);
    else
        lay_out_strided(random, length, use);

    const auto [lowest, highest] = std::ranges::minmax(offsets_);
    const std::ptrdiff_t first = static_cast<std::ptrdiff_t>(pick(random, 0, 70)) - lowest;
    storage_.emplace(shape.place, first + highest + pick(random, 1, 70));
    for (std::ptrdiff_t& offset : offsets_)
        offset += first;
    std::uint64_t noise = random();
    original_.resize(storage_->size());
    for (unsigned char& byte : original_)
        byte = static_cast<unsigned char>((noise = noise * 6364136223846793005 + 1) >> 56);
    storage_->write(original_);

    view_.data = storage_->address() + first;
    for (ucp_dt_iov_t& piece : pieces_)
        piece.buffer =
            static_cast<unsigned char*>(view_.data) + reinterpret_cast<std::size_t>(piece.buffer);
    if (shape.form == Form::iov)
        view_ = {pieces_.data(), pieces_.size(), ucp_dt_make_iov()};
    if (shape.form == Form::generic)
        make_generic(random);
}

void Sample::lay_out_iov(Random& random, std::size_t length) {
    const std::size_t longest = std::max<std::size_t>(length >> pick(random, 0, 8), 1);
    for (std::size_t start = 0; offsets_.size() < length; start += pick(random, 0, 9)) {
        const std::size_t size = std::min(pick(random, 0, longest), length - offsets_.size());
        pieces_.push_back({reinterpret_cast<void*>(start), size});
        for (std::size_t i = 0; i < size; ++i)
            offsets_.push_back(static_cast<std::ptrdiff_t>(start++));
    }
}

void Sample::lay_out_strided(Random& random, std::size_t length, Use use) {
    const std::size_t depth = one_in(random, 8) ? WEFT_DT_MAX_LEVELS : pick(random, 1, 4);
    const std::size_t tuned = std::size_t{1} << pick(random, 0, 5);
    const bool is_tuned = length % tuned == 0 && one_in(random, 2);
    std::vector<std::size_t> counts = factor(random, length / (is_tuned ? tuned : 1), depth + 1);
    if (is_tuned)
        counts[1] *= std::exchange(counts[0], tuned);
    Levels levels;
    for (std::size_t level = 1; level <= depth; ++level)
        levels.push_back({counts[level], 0});
    choose_strides(random, counts[0], levels);
    if (use == Use::read && one_in(random, 4))
        levels[random() % depth].stride = static_cast<std::ptrdiff_t>(pick(random, 0, 4)) - 2;
    offsets_ = offsets_of(counts[0], levels);

    view_.count = factor(random, levels.back().count, 2).front();
    levels.back().count /= view_.count;
    const auto type = std::make_shared<Strided>(counts[0], levels);
    view_.datatype = *type;
    datatype_ = type;
    description_ += " of " + std::to_string(counts[0]);
    for (const weft_dt_level_t& level : levels)
        description_ += ", " + std::to_string(level.count) + " by " + std::to_string(level.stride);
    description_ += ", times " + std::to_string(view_.count);
}

void Sample::make_generic(Random& random) {
    unpacked_ = original_;
    if (one_in(random, 2))
        most_packed_ = pick(random, offsets_.size() / 200 + 1, offsets_.size());
    ucp_generic_dt_ops_t ops{};
    ops.start_pack = [](void* sample, const void*, std::size_t) { return sample; };
    ops.start_unpack = [](void* sample, void*, std::size_t) { return sample; };
    ops.packed_size = [](void* sample) { return static_cast<Sample*>(sample)->offsets_.size(); };
    ops.pack = [](void* state, std::size_t offset, void* to, std::size_t room) {
        const Sample& sample = *static_cast<Sample*>(state);
        const std::size_t size = std::min(room, sample.most_packed_);
        for (std::size_t i = 0; i < size; ++i)
            static_cast<unsigned char*>(to)[i] =
                (*sample.unpacked_)[sample.offsets_.at(offset + i)];
        return size;
    };
    ops.unpack = [](void* state, std::size_t offset, const void* from, std::size_t size) {
        Sample& sample = *static_cast<Sample*>(state);
        for (std::size_t i = 0; i < size; ++i)
            (*sample.unpacked_)[sample.offsets_.at(offset + i)] =
                static_cast<const unsigned char*>(from)[i];
        return UCS_OK;
    };
    ops.finish = [](void*) {};
    expect_ok(ucp_dt_create_generic(&ops, this, &view_.datatype));
    view_.count = 1;
    datatype_.reset(this, [handle = view_.datatype](const void*) { ucp_dt_destroy(handle); });
}

Message Sample::message() const {
    const Message bytes = contents();
    Message gathered;
    gathered.reserve(offsets_.size());
    for (const std::ptrdiff_t offset : offsets_)
        gathered.push_back(bytes[offset]);
    return gathered;
}

bool Sample::has_taken(const Message& message) const {
    Message expected = original_;
    for (std::size_t i = 0; i < message.size(); ++i)
        expected[offsets_.at(i)] = message[i];
    return expected == contents() && (!unpacked_ || storage_->read() == original_);
}

} // namespace weft::test
