// ggml's interface for backends. Every file here takes it from this header.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

// An older ggml lacks these. It must get as far as being refused by its version, and not fail in the loader.
#pragma weak ggml_backend_buft_alloc_buffer_n
#pragma weak ggml_prec_get_src
