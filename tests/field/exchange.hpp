#pragma once

#include "tests/protocol/support/process.hpp"

namespace weft::test {

/// Passes messages of every protocol both ways, and does puts and gets, with a rank that does the
/// same and has the other `side`. Throws unless all is right.
void exchange_everything(const Rank& rank, bool side);

} // namespace weft::test
