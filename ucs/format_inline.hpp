#pragma once

// fmt's implementation, for format.cpp and log.cpp only. It must be their first include.

#define FMT_HEADER_ONLY
// Keeps out std::locale, whose static constructors would run in every program that loads Weft.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','

#include <fmt/format.h>
