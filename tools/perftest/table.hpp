#pragma once

#include "tools/perftest/job.hpp"

namespace weft::perftest {

/// Prints each row to stdout as it comes. All have the same columns, and a null is left empty.
class Table {
public:
    enum class Format { text, csv, json };

    explicit Table(Format format) noexcept : format_(format) {}

    void print(const Json& row);

    /// Closes the table, so that JSON output is valid even after an error.
    void end() noexcept;

private:
    Format format_;
    bool empty_ = true;
};

} // namespace weft::perftest
