#include "tools/perftest/table.hpp"

#include <cstdio>
#include <cstring>

namespace weft::perftest {

namespace {

std::string cell_text(const Json& value) {
    if (!value.is_number_float())
        return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
    const double number = value;
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%.*f",
                  number < 100      ? 3
                  : number < 10'000 ? 1
                                    : 0,
                  number);
    return text.data();
}

template <class Text>
void print_line(const Json& row, bool as_csv, Text&& text_of) {
    const char* separator = "";
    for (const auto& column : row.items()) {
        const int width = as_csv ? 0 : std::max<int>(static_cast<int>(column.key().size()), 10);
        std::printf("%s%*s", std::exchange(separator, as_csv ? "," : " "),
                    column.key() == "test" && !as_csv ? -12 : width, text_of(column).c_str());
    }
    std::putchar('\n');
}

} // namespace

void Table::print(const Json& row) {
    const bool is_first = std::exchange(empty_, false);
    if (format_ == Format::json) {
        std::printf("%s\n  %s", is_first ? "[" : ",", row.dump().c_str());
    } else {
        const bool as_csv = format_ == Format::csv;
        if (is_first)
            print_line(row, as_csv, [](const auto& column) { return column.key(); });
        print_line(row, as_csv, [&](const auto& column) {
            return column.value().is_null() && !as_csv ? "-" : cell_text(column.value());
        });
    }
    if (std::fflush(stdout) != 0)
        throw std::runtime_error(std::string("can't write the output: ") + std::strerror(errno));
}

void Table::end() noexcept {
    if (format_ == Format::json)
        std::puts(empty_ ? "[]" : "\n]");
    std::fflush(stdout);
}

} // namespace weft::perftest
