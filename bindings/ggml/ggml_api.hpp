// ggml's interface for backends. Every file here takes it from this header.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <cstddef>
#include <cstdint>

// An older ggml lacks these. It must get as far as being refused by its version, and not fail in the loader.
#pragma weak ggml_backend_buft_alloc_buffer_n
#pragma weak ggml_prec_get_src

namespace rudajit::ggml {

/// ggml lists its axes innermost first.
template <class Element = std::byte>
Element* address_of(const ggml_tensor& tensor, std::int64_t i0, std::int64_t i1 = 0, std::int64_t i2 = 0,
                    std::int64_t i3 = 0) {
  const std::size_t offset = (i0 * tensor.nb[0]) + (i1 * tensor.nb[1]) + (i2 * tensor.nb[2]) + (i3 * tensor.nb[3]);
  return reinterpret_cast<Element*>(static_cast<std::byte*>(tensor.data) + offset);
}

}  // namespace rudajit::ggml
