#include "team/sodium_module.h"

#include <sodium.h>

_Static_assert(WEFT_SEAL_NONCE_SIZE == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES &&
                   WEFT_SEAL_TAG_SIZE == crypto_aead_xchacha20poly1305_ietf_ABYTES &&
                   WEFT_SEAL_KEY_SIZE == crypto_aead_xchacha20poly1305_ietf_KEYBYTES &&
                   WEFT_SEAL_SALT_SIZE == crypto_pwhash_SALTBYTES,
               "the sizes on the wire");

/* Every member must use the same, so a change needs a new team version. */
enum { PASSES = 2, MEMORY = 19 << 20 };

static bool derive(const char* secret, size_t size, const void* salt, void* key) {
    return sodium_init() >= 0 && crypto_pwhash(key, WEFT_SEAL_KEY_SIZE, secret, size, salt, PASSES,
                                               MEMORY, crypto_pwhash_ALG_ARGON2ID13) == 0;
}

static bool seal_text(const struct weft_seal* seal, void* text, size_t size, void* tag) {
    return crypto_aead_xchacha20poly1305_ietf_encrypt_detached(text, tag, NULL, text, size,
                                                               seal->context, seal->context_size,
                                                               NULL, seal->nonce, seal->key) == 0;
}

static bool open_text(const struct weft_seal* seal, void* text, size_t size, const void* tag) {
    return crypto_aead_xchacha20poly1305_ietf_decrypt_detached(text, NULL, text, size, tag,
                                                               seal->context, seal->context_size,
                                                               seal->nonce, seal->key) == 0;
}

__attribute__((visibility("default")))
const struct weft_sodium weft_sodium_table = {derive, seal_text, open_text};
