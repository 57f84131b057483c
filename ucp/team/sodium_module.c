#include "ucp/team/sodium_module.h"

#include <sodium.h>

_Static_assert(WEFT_SEAL_NONCE_SIZE == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES &&
                   WEFT_SEAL_TAG_SIZE == crypto_aead_xchacha20poly1305_ietf_ABYTES,
               "the sizes on the wire");

typedef unsigned char seal_key[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];

static bool derive(const struct weft_seal* seal, seal_key key) {
    return sodium_init() >= 0 &&
           crypto_generichash(key, sizeof(seal_key), (const unsigned char*)seal->secret,
                              seal->secret_size, NULL, 0) == 0;
}

static bool seal_text(const struct weft_seal* seal, void* text, size_t size, void* tag) {
    seal_key key;
    return derive(seal, key) && crypto_aead_xchacha20poly1305_ietf_encrypt_detached(
                                    text, tag, NULL, text, size, seal->context, seal->context_size,
                                    NULL, seal->nonce, key) == 0;
}

static bool open_text(const struct weft_seal* seal, void* text, size_t size, const void* tag) {
    seal_key key;
    return derive(seal, key) && crypto_aead_xchacha20poly1305_ietf_decrypt_detached(
                                    text, NULL, text, size, tag, seal->context, seal->context_size,
                                    seal->nonce, key) == 0;
}

__attribute__((visibility("default")))
const struct weft_sodium weft_sodium_table = {seal_text, open_text};
