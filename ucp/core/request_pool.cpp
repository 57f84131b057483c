#include "ucp/core/request_pool.hpp"

#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

void* client_area_of(void* block) noexcept {
    return static_cast<std::byte*>(block) + request_footprint;
}

ucs::Pool::Visitor initializer(ucp_request_init_callback_t init) {
    if (init == nullptr)
        return {};
    return [init](void* block) { init(client_area_of(block)); };
}

} // namespace

RequestPool::RequestPool(WorkerCore& owner, Reentry& reentry, const ClientArea& area)
    : blocks_(request_footprint + area.size, {}, initializer(area.init)), worker_(owner),
      reentry_(reentry), cleanup_(area.cleanup) {}

RequestPool::~RequestPool() {
    if (cleanup_ != nullptr)
        blocks_.for_each_block([this](void* block) { cleanup_(client_area_of(block)); });
}

Request* RequestPool::create_internal(const Callback& callback) noexcept {
    Request* request = create({.callback = callback});
    if (request != nullptr) {
        request->posting = false;
        request->released = true;
        request->stake = Stake::none;
    }
    return request;
}

ucs_status_ptr_t RequestPool::succeed(const Reporting& reporting) noexcept {
    if (!reporting.always_request)
        return nullptr;
    return post({}, Cursor::Use::pack, reporting,
                [](Request& request) { request.complete(UCS_OK); });
}

Request* RequestPool::out_of_memory() noexcept {
    WEFT_LOG(error, "out of memory for a request; free the requests that have completed");
    return nullptr;
}

} // namespace weft::ucp
