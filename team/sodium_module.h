/* The interface of libweft_sodium.so, which alone links libsodium. */

#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    WEFT_SEAL_KEY_SIZE = 32,
    WEFT_SEAL_SALT_SIZE = 16,
    WEFT_SEAL_NONCE_SIZE = 24,
    WEFT_SEAL_TAG_SIZE = 16
};

/* What a sealed text is bound to. A nonce is used once with a key. */
struct weft_seal {
    const void* key;
    const void* nonce;
    const void* context;
    size_t context_size;
};

struct weft_sodium {
    /* Hashes a secret into a key, which takes 19 MiB and some tens of milliseconds. */
    bool (*derive)(const char* secret, size_t size, const void* salt, void* key);

    /* Both work in place. Opening fails unless the text was sealed with all the same. */
    bool (*seal)(const struct weft_seal* seal, void* text, size_t size, void* tag);
    bool (*open)(const struct weft_seal* seal, void* text, size_t size, const void* tag);
};

#define WEFT_SODIUM_TABLE "weft_sodium_table"
