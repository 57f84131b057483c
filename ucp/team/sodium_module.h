/* The interface of libweft_sodium.so, which alone links libsodium. */

#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { WEFT_SEAL_NONCE_SIZE = 24, WEFT_SEAL_TAG_SIZE = 16 };

/* What a sealed text is bound to. A nonce is used once with a secret. */
struct weft_seal {
    const char* secret;
    size_t secret_size;
    const void* nonce;
    const void* context;
    size_t context_size;
};

/* Both work in place. Opening fails unless the text was sealed with all the same. */
struct weft_sodium {
    bool (*seal)(const struct weft_seal* seal, void* text, size_t size, void* tag);
    bool (*open)(const struct weft_seal* seal, void* text, size_t size, const void* tag);
};

#define WEFT_SODIUM_TABLE "weft_sodium_table"
