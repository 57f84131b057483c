#pragma once

#include <linux/userfaultfd.h>

// The headers of Linux before 5.11 lack this flag. A build with them may still run on a later
// kernel.
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
