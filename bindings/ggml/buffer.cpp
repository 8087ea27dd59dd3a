#include "buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <exception>

#include "pages.hpp"

namespace rudajit::ggml {
namespace {

/// Every tensor has its addresses in `memory`. Those of a packed one are not touched, and so cost nothing.
struct PackedBuffer {
  void* memory = nullptr;
  std::deque<PackedTensor> tensors{};
  SourceMapping source{};
};

PackedBuffer& contents_of(ggml_backend_buffer_t buffer) { return *static_cast<PackedBuffer*>(buffer->context); }

PackedTensor* packed_tensor_under(const ggml_tensor& tensor) {
  return packed_tensor_of(tensor.view_src != nullptr ? *tensor.view_src : tensor);
}

/// ggml's transfers return no status, and it aborts where one of its own cannot be done.
template <class Transfer>
void transfer_or_abort(const ggml_tensor& tensor, Transfer transfer) {
  try {
    transfer();
  } catch (const std::exception& error) {
    GGML_ABORT("rudajit: cannot unpack %s: %s", tensor.name, error.what());
  }
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
  PackedTensor* packed = packed_tensor_under(*tensor);
  if (packed == nullptr) {
    std::memcpy(static_cast<std::byte*>(tensor->data) + offset, data, size);
    return;
  }
  const std::span bytes(static_cast<const std::byte*>(data), size);
  const auto write = [&] { transfer_or_abort(*tensor, [&] { packed->write(tensor->view_offs + offset, bytes); }); };
  if (size == ggml_nbytes(tensor)) {
    contents_of(buffer).source.read_once(bytes, write);
  } else {
    write();
  }
}

void get_tensor(ggml_backend_buffer_t /*buffer*/, const ggml_tensor* tensor, void* data, size_t offset, size_t size) {
  PackedTensor* packed = packed_tensor_under(*tensor);
  if (packed == nullptr) {
    std::memcpy(data, static_cast<const std::byte*>(tensor->data) + offset, size);
    return;
  }
  transfer_or_abort(*tensor, [&] { packed->read(tensor->view_offs + offset, {static_cast<std::byte*>(data), size}); });
}

ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
  tensor->extra = is_packable(*tensor) ? &contents_of(buffer).tensors.emplace_back(*tensor) : nullptr;
  return GGML_STATUS_SUCCESS;
}

void clear(ggml_backend_buffer_t buffer, uint8_t value) {
  for (PackedTensor& tensor : contents_of(buffer).tensors) tensor.forget();
  std::memset(contents_of(buffer).memory, value, buffer->size);
}

void free_buffer(ggml_backend_buffer_t buffer) {
  munmap(contents_of(buffer).memory, buffer->size);
  delete &contents_of(buffer);
}

ggml_backend_buffer_type_t packed_type();

ggml_backend_buffer_t allocate_packed(ggml_backend_buffer_type_t /*type*/, size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    GGML_LOG_ERROR("rudajit: cannot allocate a buffer of %zu bytes\n", size);
    return nullptr;
  }
  ggml_backend_buffer_i functions{};
  functions.free_buffer = free_buffer;
  functions.get_base = [](ggml_backend_buffer_t buffer) { return contents_of(buffer).memory; };
  functions.init_tensor = init_tensor;
  functions.set_tensor = set_tensor;
  functions.get_tensor = get_tensor;
  functions.clear = clear;
  functions.reset = [](ggml_backend_buffer_t buffer) { contents_of(buffer).tensors.clear(); };
  return ggml_backend_buffer_init(packed_type(), functions, new PackedBuffer{memory}, size);
}

ggml_backend_buffer_t allocate_plain(ggml_backend_buffer_type_t /*type*/, size_t size) {
  return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
}

ggml_backend_buffer_t allocate_tensors(ggml_backend_buffer_type_t type, ggml_tensor** tensors, int count) {
  const bool packs = std::any_of(tensors, tensors + count,
                                 [](const ggml_tensor* one) { return one->data == nullptr && is_packable(*one); });
  // With no function of its own for a list, a type has ggml lay the tensors out.
  ggml_backend_buffer_type by_size = *type;
  by_size.iface.alloc_buffer_n = nullptr;
  by_size.iface.alloc_buffer = packs ? allocate_packed : allocate_plain;
  return ggml_backend_buft_alloc_buffer_n(&by_size, tensors, count);
}

template <bool packed>
ggml_backend_buffer_type make_type() {
  ggml_backend_buffer_type_i functions{};
  functions.get_name = [](ggml_backend_buffer_type_t) { return packed ? "RUDAJIT_Packed" : backend_name; };
  functions.alloc_buffer = packed ? allocate_packed : allocate_plain;
  functions.alloc_buffer_n = allocate_tensors;
  functions.get_alignment = [](ggml_backend_buffer_type_t) {
    return ggml_backend_buft_get_alignment(ggml_backend_cpu_buffer_type());
  };
  functions.is_host = [](ggml_backend_buffer_type_t) { return !packed; };
  return {functions, device(), nullptr};
}

ggml_backend_buffer_type_t packed_type() {
  static ggml_backend_buffer_type type = make_type<true>();
  return &type;
}

}  // namespace

ggml_backend_buffer_type_t buffer_type() {
  static ggml_backend_buffer_type type = make_type<false>();
  return &type;
}

bool is_ours(ggml_backend_buffer_type_t type) { return type == buffer_type() || type == packed_type(); }

PackedTensor* packed_tensor_of(const ggml_tensor& tensor) {
  const bool in_packed_buffer = tensor.buffer != nullptr && tensor.buffer->buft == packed_type();
  return in_packed_buffer ? static_cast<PackedTensor*>(tensor.extra) : nullptr;
}

}  // namespace rudajit::ggml
