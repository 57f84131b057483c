#include "tests/collectives/simulation.hpp"

namespace weft::test {

using coll::Rank;

const weft_messenger_t Simulation::messenger{
    .send =
        [](void* context, Rank to, const void* data, std::size_t size) {
            const Process& self = *static_cast<Process*>(context);
            return self.simulation->post(
                self.rank, to, {static_cast<std::byte*>(const_cast<void*>(data)), size}, true);
        },
    .receive =
        [](void* context, Rank from, void* data, std::size_t size) {
            const Process& self = *static_cast<Process*>(context);
            return self.simulation->post(from, self.rank, {static_cast<std::byte*>(data), size},
                                         false);
        },
    .test =
        [](void* context, void* request) {
            const ucs_status_t status = static_cast<Request*>(request)->status;
            if (status != UCS_INPROGRESS)
                static_cast<Process*>(context)->simulation->forget(static_cast<Request*>(request));
            return status;
        },
    .cancel = [](void* /*context*/, void* request) { withdraw(*static_cast<Request*>(request)); },
    .check =
        [](void* context, Rank rank) {
            const Simulation& all = *static_cast<Process*>(context)->simulation;
            return all.ranks_[rank].communicator ? all.revocation_ : UCS_ERR_CONNECTION_RESET;
        },
    .revoke =
        [](void* context, ucs_status_t status) {
            static_cast<Process*>(context)->simulation->revocation_ = status;
        },
};

Simulation::Engines Simulation::engines_for(std::string_view hosts, unsigned max_segments,
                                            bool yields) {
    Engines engines;
    for (const char host : hosts)
        engines.push_back(std::make_shared<coll::Engine>(
            coll::EngineOptions{.host = host != '-' ? std::uint64_t(host) : 0,
                                .max_segments = max_segments,
                                .yields = yields}));
    return engines;
}

Simulation::Simulation(const Engines& engines, unsigned seed) : random_(seed) {
    for (Rank rank = 0; rank < engines.size(); ++rank) {
        Process& process = ranks_.emplace_back(Process{this, rank});
        process.communicator = std::make_unique<coll::Communicator>(
            engines[rank], rank, engines.size(), messenger, &process);
    }
}

void Simulation::forget(const Request* request) {
    requests_.remove_if([request](const Request& each) { return &each == request; });
}

void Simulation::withdraw(Request& request) {
    if (request.status != UCS_INPROGRESS)
        return;
    std::erase(*request.queue, &request);
    request.status = UCS_ERR_CANCELED;
}

void* Simulation::post(Rank from, Rank to, coll::Span buffer, bool is_send) {
    Link& link = links_[{from, to}];
    Request& request = requests_.emplace_back(Request{buffer});
    const bool is_eager = request.is_eager = is_send && buffer.size() < eager_below;
    if (is_eager)
        request.buffer = request.copy = {buffer.begin(), buffer.end()};
    request.queue = is_send ? &link.sends : &link.receives;
    request.queue->push_back(&request);
    messages += is_send ? 1 : 0;

    if (!link.sends.empty() && !link.receives.empty()) {
        Request& send = *link.sends.front();
        Request& receive = *link.receives.front();
        link.sends.pop_front();
        link.receives.pop_front();
        coll::copy_block(receive.buffer, send.buffer);
        if (tamper)
            tamper(to, receive.buffer);
        receive.status =
            send.buffer.size() > receive.buffer.size() ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK;
        send.status = UCS_OK;
        if (send.is_eager)
            forget(&send);
    }
    return is_eager ? nullptr : &request;
}

void Simulation::kill(Rank rank) {
    for (auto& [ends, link] : links_) {
        for (Request* request :
             std::deque(ends.first == rank ? link.sends : std::deque<Request*>()))
            if (!request->is_eager)
                withdraw(*request);
        for (Request* request :
             std::deque(ends.second == rank ? link.receives : std::deque<Request*>()))
            withdraw(*request);
    }
    ranks_[rank].communicator.reset();
}

void Simulation::run(const std::function<const weft_collective_t*(Rank)>& next,
                     const std::function<void(Rank, ucs_status_t)>& ended) {
    enum class State { idle, busy, done };
    std::vector<State> states(size(), State::idle);
    ucs::Time headway = ucs::now();
    for (Rank left = size(); left != 0;) {
        if (on_turn)
            on_turn();
        const Rank rank = random_() % size();
        // A long turn lets a rank run as far ahead as it can.
        for (unsigned turn = random_() % 8 == 0 ? 200 : 1; turn != 0 && states[rank] != State::done;
             --turn) {
            const bool is_alive = ranks_[rank].communicator != nullptr;
            const weft_collective_t* fresh =
                is_alive && states[rank] == State::idle ? next(rank) : nullptr;
            if (!is_alive || (states[rank] == State::idle && fresh == nullptr)) {
                states[rank] = State::done;
                --left;
                break;
            }
            const ucs_status_t status =
                fresh != nullptr ? (*this)[rank].start(*fresh) : (*this)[rank].test();
            states[rank] = status == UCS_INPROGRESS ? State::busy : State::idle;
            if (status == UCS_INPROGRESS)
                break;
            ended(rank, status);
            headway = ucs::now();
        }
        if (ucs::now() - headway > std::chrono::seconds(60))
            throw std::runtime_error("the ranks wait for one another");
    }
}

std::vector<ucs_status_t> Simulation::run(const std::vector<weft_collective_t>& collectives) {
    std::vector<ucs_status_t> statuses(size(), UCS_INPROGRESS);
    run([&](Rank rank) { return statuses[rank] == UCS_INPROGRESS ? &collectives[rank] : nullptr; },
        [&](Rank rank, ucs_status_t status) { statuses[rank] = status; });
    return statuses;
}

} // namespace weft::test
