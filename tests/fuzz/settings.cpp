// Settings, in a file or as a name and a value. Whatever is accepted must read back as it is
// printed.

#include "ucp/config/settings.hpp"

#include "tests/fuzz/input.hpp"
#include "ucs/config/unknown.hpp"
#include "ucs/error.hpp"
#include "ucs/fd.hpp"

#include <sys/mman.h>

namespace weft::fuzz {

namespace {

namespace config = ucs::config;

config::Source from_file(const std::string& text) {
    const ucs::Fd file(::memfd_create("weft.conf", 0));
    insist(::write(file.get(), text.data(), text.size()) == std::ssize(text), "to write a file");
    return config::Source::load("MPI", ucs::format("/proc/self/fd/{}", file.get()));
}

void check_reads_back(const config::TableBase& table, const config::Source& source) {
    std::vector<config::Description> read;
    try {
        read = table.describe(source);
    } catch (const ucs::Error&) {
        return;
    }
    config::Source printed;
    for (const config::Description& setting : read)
        printed.set(setting.name, setting.value);
    table.check(printed);
}

} // namespace

void set_up() {}

void fuzz(Input& input) {
    static const std::vector<const config::TableBase*> tables = ucp::all_settings();
    const config::TableBase& table = *tables[input.below(tables.size())];
    const std::string& name = table.settings()[input.below(table.settings().size())].name;
    const std::size_t way = input.below(3);
    const std::string text = input.ConsumeRemainingBytesAsString();
    config::Source source;
    try {
        if (way == 0)
            source.set(name, text.c_str());
        else
            source = from_file(way == 1 ? text : "WEFT_" + name + '=' + text);
    } catch (const ucs::Error&) {
        return;
    }
    for (const config::Entry& entry :
         source.entries().first(std::min(source.entries().size(), 2UL)))
        if (config::classify(tables, entry.name) == config::NameClass::unknown)
            config::nearest_name(tables, entry.name);
    check_reads_back(table, source);
}

} // namespace weft::fuzz
