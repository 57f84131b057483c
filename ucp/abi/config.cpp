#include "ucp/abi/translate.hpp"

#include <weft/runtime.h>

using namespace weft;
using namespace weft::ucp;

WEFT_API ucs_status_t ucp_config_read(const char* env_prefix, const char* filename,
                                      ucp_config_t** config_p) {
    return abi::catching(__func__, [&] {
        abi::require(config_p, "config_p");
        const std::string prefix = env_prefix != nullptr ? env_prefix : "";
        *config_p =
            new ucp_config{load_settings(prefix, filename != nullptr ? filename : ""), prefix};
    });
}

WEFT_API void ucp_config_release(ucp_config_t* config) {
    delete config;
}

WEFT_API ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value) {
    return abi::catching(__func__, [&] {
        abi::require(config, "config");
        abi::require(name, "name");
        abi::require(value, "value");
        modify_setting(config->source, name, value);
    });
}

WEFT_API ucs_status_t weft_config_query(const ucp_config_t* config, weft_settings_t* settings) {
    return abi::catching(__func__, [&] {
        abi::require(config, "config");
        abi::require(settings, "settings");
        const Settings read = Settings::read(config->source);
        *settings = {.shared_memory = uct::allows_shared_memory(config->source),
                     .yield = read.yield ? *read.yield : -1,
                     .proto_info = read.proto_info,
                     .collective_segments = read.collective_segments};
    });
}

WEFT_API void ucp_config_print(const ucp_config_t* config, FILE* stream, const char* title,
                               ucs_config_print_flags_t print_flags) {
    abi::catching(__func__, [&] {
        abi::require(config, "config");
        abi::require(stream, "stream");
        if ((print_flags & UCS_CONFIG_PRINT_HEADER) != 0)
            abi::print_info(stream, {title != nullptr ? title : "Weft settings"});
        // UCXX finds each name by cutting off four characters.
        if ((print_flags & UCS_CONFIG_PRINT_CONFIG) != 0)
            ucs::config::print(all_settings(), config->source, stream,
                               (print_flags & UCS_CONFIG_PRINT_DOC) != 0,
                               (print_flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) != 0, "UCX_");
    });
}
