// A group's exchange, and the textbook algorithms of its collectives, on tagged messages.

#include "tools/perftest/cuda.hpp"
#include "tools/perftest/group_benchmark.hpp"

#include <bit>
#include <cstring>

namespace weft::perftest {

void GroupBenchmark::post_send(unsigned rank, const void* data) {
    posted_.push_back(send_to(session_, rank, data, size_));
}

void GroupBenchmark::post_receive(unsigned rank, void* data) {
    posted_.push_back(receive_from(session_, rank, data, size_));
}

void GroupBenchmark::wait_all() {
    for (ucs_status_ptr_t request : posted_)
        session_.finish(request, "a message");
    posted_.clear();
}

// With both neighbours in a ring.
void GroupBenchmark::exchange() {
    post_receive(behind(1), block(target_, 0));
    post_receive(ahead(1), block(target_, 1));
    post_send(ahead(1), block(source_, 0));
    post_send(behind(1), block(source_, 1));
    wait_all();
}

// All messages at once.
void GroupBenchmark::alltoall() {
    for (unsigned distance = 1; distance < ranks_; ++distance)
        post_receive(behind(distance), block(target_, behind(distance)));
    for (unsigned distance = 1; distance < ranks_; ++distance)
        post_send(ahead(distance), block(source_, ahead(distance)));
    if (job_.uses_device()) {
        cuda::copy(block(target_, rank_), block(source_, rank_), size_);
        cuda::synchronize();
    } else {
        std::memcpy(block(target_, rank_), block(source_, rank_), size_);
    }
    wait_all();
}

void GroupBenchmark::add_incoming() noexcept {
    const std::span sums(reinterpret_cast<std::uint32_t*>(target_.data()), incoming_.size());
    std::ranges::transform(sums, incoming_, sums.begin(), std::plus());
}

// Recursive doubling. Each rank past the greatest power of two has a partner that acts for it.
void GroupBenchmark::allreduce() {
    const unsigned doubling = std::bit_floor(ranks_);
    if (rank_ >= doubling) {
        post_receive(rank_ - doubling, target_.data());
        post_send(rank_ - doubling, source_.data());
        return wait_all();
    }
    const bool has_partner = rank_ + doubling < ranks_;
    std::memcpy(target_.data(), source_.data(), size_);
    if (has_partner) {
        post_receive(rank_ + doubling, incoming_.data());
        wait_all();
        add_incoming();
    }
    for (unsigned bit = 1; bit < doubling; bit *= 2) {
        post_receive(rank_ ^ bit, incoming_.data());
        post_send(rank_ ^ bit, target_.data());
        wait_all();
        add_incoming();
    }
    if (has_partner)
        post_send(rank_ + doubling, target_.data());
    wait_all();
}

// A binomial tree.
void GroupBenchmark::broadcast() {
    const unsigned from_root = behind(root());
    const unsigned span =
        from_root == 0 ? std::bit_ceil(ranks_) : 1U << std::countr_zero(from_root);
    if (from_root != 0)
        post_receive(behind(span), target_.data());
    wait_all();
    for (unsigned distance = span / 2; distance != 0; distance /= 2)
        if (from_root + distance < ranks_)
            post_send(ahead(distance), target_.data());
    wait_all();
}

// Dissemination.
void GroupBenchmark::barrier() {
    for (unsigned distance = 1; distance < ranks_; distance *= 2) {
        post_receive(behind(distance), nullptr);
        post_send(ahead(distance), nullptr);
        wait_all();
    }
}

} // namespace weft::perftest
