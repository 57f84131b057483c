#include "tools/perftest/library_collectives.hpp"

// Weak, so that the program also loads on UCX, which lacks these functions.
#pragma weak weft_engine_create
#pragma weak weft_engine_destroy
#pragma weak weft_communicator_create
#pragma weak weft_communicator_destroy
#pragma weak weft_communicator_run

namespace weft::perftest {

namespace {

/// Apart from the tags of a pair's tests.
ucp_tag_t tag_of(unsigned rank) noexcept {
    return ucp_tag_t{1} << 32 | rank;
}

const Session& session_at(void* context) noexcept {
    return *static_cast<const Session*>(context);
}

constexpr weft_messenger_t messenger{
    .send = [](void* session, std::uint32_t rank, const void* data,
               std::size_t size) { return send_to(session_at(session), rank, data, size); },
    .receive = [](void* session, std::uint32_t rank, void* data,
                  std::size_t size) { return receive_from(session_at(session), rank, data, size); },
    .test =
        [](void* /*session*/, void* request) {
            const ucs_status_t status = ucp_request_check_status(request);
            if (status != UCS_INPROGRESS)
                ucp_request_free(request);
            return status;
        },
    .cancel = [](void* session,
                 void* request) { ucp_request_cancel(session_at(session).worker(), request); },
    .progress = [](void* session) { ucp_worker_progress(session_at(session).worker()); },
    .check =
        [](void* session, std::uint32_t /*rank*/) {
            return session_at(session).has_lost_peer() ? UCS_ERR_CONNECTION_RESET : UCS_OK;
        },
    // A process that fails ends, which the others learn from the control sockets.
    .revoke = [](void* /*session*/, ucs_status_t /*status*/) {},
};

} // namespace

ucs_status_ptr_t send_to(const Session& session, unsigned rank, const void* data,
                         std::size_t size) noexcept {
    const ucp_request_param_t plain{};
    return ucp_tag_send_nbx(session.endpoint(rank), data, size, tag_of(session.place.rank), &plain);
}

ucs_status_ptr_t receive_from(const Session& session, unsigned rank, void* data,
                              std::size_t size) noexcept {
    const ucp_request_param_t plain{};
    return ucp_tag_recv_nbx(session.worker(), data, size, tag_of(rank), ~ucp_tag_t{}, &plain);
}

bool LibraryCollectives::exist() noexcept {
    return weft_engine_create != nullptr;
}

LibraryCollectives::LibraryCollectives(Session& session) : session_(session) {
    require_ok(weft_engine_create(session.config(), session.place.processes_on_host, &engine_),
               "starting collectives");
    require_ok(weft_communicator_create(engine_, session.place.rank, session.job.processes,
                                        &messenger, &session, &communicator_),
               "making a communicator");
}

LibraryCollectives::~LibraryCollectives() {
    weft_communicator_destroy(communicator_);
    weft_engine_destroy(engine_);
}

void LibraryCollectives::run(const weft_collective_t& collective) const {
    if (const ucs_status_t status = weft_communicator_run(communicator_, &collective);
        status != UCS_OK) {
        session_.check_peers();
        require_ok(status, "a collective");
    }
}

} // namespace weft::perftest
