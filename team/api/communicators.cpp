// The functions of weft/communicator.h and weft/collective.h.

#include "team/coll/communicator.hpp"
#include "ucs/c_api.hpp"
#include "ucs/profile/profile.hpp"

using namespace weft;

struct weft_engine {
    std::shared_ptr<coll::Engine> shared;
};

struct weft_communicator : coll::Communicator {
    using Communicator::Communicator;
};

namespace {

template <auto Begin>
ucs_status_t begin_on(const char* function, weft_communicator_h communicator,
                      const weft_collective_t* collective) noexcept {
    try {
        ucs::require(communicator, "communicator");
        ucs::require(collective, "collective");
        return (communicator->*Begin)(*collective);
    } catch (...) {
        return coll::report_exception(function);
    }
}

} // namespace

WEFT_API int weft_can_reduce(weft_type_t type, weft_op_t op) {
    return coll::find_combine(type, op) != nullptr ? 1 : 0;
}

WEFT_API ucs_status_t weft_engine_create(const ucp_config_t* config, size_t processes_on_host,
                                         weft_engine_h* engine_p) {
    return ucs::catching(__func__, [&] {
        ucs::require(config, "config");
        ucs::require(engine_p, "engine_p");
        *engine_p = new weft_engine{
            std::make_shared<coll::Engine>(coll::EngineOptions::read(config, processes_on_host))};
    });
}

WEFT_API void weft_engine_destroy(weft_engine_h engine) {
    if (engine != nullptr)
        engine->shared->report_totals();
    delete engine;
}

WEFT_API ucs_status_t weft_communicator_create(weft_engine_h engine, uint32_t rank, uint32_t size,
                                               const weft_messenger_t* messenger, void* context,
                                               weft_communicator_h* communicator_p) {
    return ucs::catching(__func__, [&] {
        ucs::require(engine, "engine");
        ucs::require(messenger, "messenger");
        ucs::require(communicator_p, "communicator_p");
        if (rank >= size)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "there is no rank {} among {}", rank, size);
        if (!messenger->send || !messenger->receive || !messenger->test || !messenger->cancel ||
            !messenger->progress || !messenger->check || !messenger->revoke)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "the messenger lacks a function; set all of them");
        *communicator_p = new weft_communicator(engine->shared, rank, size, *messenger, context);
    });
}

WEFT_API void weft_communicator_destroy(weft_communicator_h communicator) {
    delete communicator;
}

WEFT_API ucs_status_t weft_communicator_run(weft_communicator_h communicator,
                                            const weft_collective_t* collective) {
    WEFT_PROFILE(call, "collective", 0);
    return begin_on<&coll::Communicator::run>(__func__, communicator, collective);
}

WEFT_API ucs_status_t weft_communicator_start(weft_communicator_h communicator,
                                              const weft_collective_t* collective) {
    return begin_on<&coll::Communicator::start>(__func__, communicator, collective);
}

WEFT_API ucs_status_t weft_communicator_test(weft_communicator_h communicator) {
    return communicator != nullptr
               ? communicator->test()
               : begin_on<&coll::Communicator::start>(__func__, nullptr, nullptr);
}

WEFT_API void weft_communicator_fail(weft_communicator_h communicator, ucs_status_t status) {
    if (communicator != nullptr)
        communicator->fail(UCS_STATUS_IS_ERR(status) ? status : UCS_ERR_CANCELED);
}
