#include "ucp/abi/translate.hpp"
#include "ucp/clients/identify.hpp"

using namespace weft;
using namespace weft::ucp;

namespace {

constexpr std::size_t max_client_area = 16 * ucs::MiB;

ContextOptions options_from(const ucp_params_t& params, const ucp_config_t* config) {
    ContextOptions options{
        .features = abi::field(params, UCP_PARAM_FIELD_FEATURES, params.features),
        .client_area = {abi::field(params, UCP_PARAM_FIELD_REQUEST_SIZE, params.request_size),
                        abi::field(params, UCP_PARAM_FIELD_REQUEST_INIT, params.request_init),
                        abi::field(params, UCP_PARAM_FIELD_REQUEST_CLEANUP,
                                   params.request_cleanup)},
        .client = traits_of(config != nullptr ? config->prefix : "", params),
        .processes_on_host = processes_on_host(params),
        .name = abi::name_field(params, UCP_PARAM_FIELD_NAME),
    };
    if (options.features == 0)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "no feature is asked for; set "
                         "UCP_PARAM_FIELD_FEATURES and at least one feature");
    if (options.client_area.size > max_client_area)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "request_size is {}, and the limit is {}",
                         options.client_area.size, max_client_area);
    if (options.name.empty())
        options.name = "ucp";
    return options;
}

} // namespace

WEFT_API void ucp_get_version(unsigned* major_version, unsigned* minor_version,
                              unsigned* release_number) {
    *major_version = UCP_API_MAJOR;
    *minor_version = UCP_API_MINOR;
    *release_number = 0;
}

WEFT_API const char* ucp_get_version_string(void) {
    static_assert(UCP_API_MAJOR * 100 + UCP_API_MINOR == 122);
    return "1.22.0";
}

WEFT_API ucs_status_t ucp_lib_query(ucp_lib_attr_t* attr) {
    if ((attr->field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL) != 0)
        attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    return UCS_OK;
}

WEFT_API ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                                       const ucp_params_t* params, const ucp_config_t* config,
                                       ucp_context_h* context_p) {
    return abi::catching("ucp_init", [&] {
        abi::require(params, "params");
        abi::require(context_p, "context_p");
        const ucs::config::Source source = config != nullptr ? config->source : load_settings();
        ucs::log::configure(source);
        if (api_major_version != UCP_API_MAJOR)
            throw ucs::Error(UCS_ERR_UNSUPPORTED,
                             "the program was built for UCP {}.{}, and Weft offers {}.{}",
                             api_major_version, api_minor_version, UCP_API_MAJOR, UCP_API_MINOR);
        ucs::profile::configure(source);
        WEFT_PROFILE(call, "init", 0);
        *context_p = reinterpret_cast<ucp_context_h>(new Context(
            options_from(*params, config), Settings::read(source), uct::take_inventory(source)));
    });
}

WEFT_API void ucp_cleanup(ucp_context_h context) {
    if (context == nullptr || abi::context_of(context).inherited())
        return;
    delete &abi::context_of(context);
    ucs::profile::save();
}

WEFT_API ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr) {
    if ((attr->field_mask & UCP_ATTR_FIELD_REQUEST_SIZE) != 0)
        attr->request_size = request_footprint;
    if ((attr->field_mask & UCP_ATTR_FIELD_THREAD_MODE) != 0)
        attr->thread_mode = UCS_THREAD_MODE_MULTI;
    if ((attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) != 0)
        attr->memory_types = abi::context_of(context).memory_types();
    if ((attr->field_mask & UCP_ATTR_FIELD_NAME) != 0)
        abi::copy_name(attr->name, abi::context_of(context).options().name);
    if ((attr->field_mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE) != 0)
        attr->device_counter_size = 0;
    return UCS_OK;
}

WEFT_API void ucp_context_print_info(ucp_context_h context, FILE* stream) {
    abi::catching(__func__, [&] { abi::print_info(stream, abi::context_of(context).describe()); });
}
