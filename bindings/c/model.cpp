#include "rudajit/c/model.h"

#include <fmt/format.h>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"
#include "rudajit/gguf.hpp"

struct rudajit_model {
  rudajit::GgufModel model;
};

namespace {

using rudajit::MetadataValue;
using rudajit::c::guarded;
using rudajit::c::required;
using rudajit::c::text;

template <class List>
const auto& item_at(const List& list, std::size_t index) {
  if (index >= list.size())
    throw rudajit::IndexError(fmt::format("index is {}; there are {} items", index, list.size()));
  return list[index];
}

rudajit_value value_of(const MetadataValue& stored) {
  rudajit_value value{};
  value.kind = static_cast<int32_t>(stored.value.index());
  std::visit(
      [&]<class Type>(const Type& held) {
        if constexpr (std::is_integral_v<Type>) value.integer = static_cast<int64_t>(held);
        if constexpr (std::is_arithmetic_v<Type>) {
          value.real = static_cast<double>(held);
        } else {
          value.size = held.size();
        }
        if constexpr (std::is_same_v<Type, std::string>) value.text = held.c_str();
        if constexpr (std::is_same_v<Type, MetadataValue::Array>) value.items = &held;
      },
      stored.value);
  return value;
}

}  // namespace

rudajit_status rudajit_open_gguf(const char* path, const rudajit_device* device, rudajit_model** model) {
  return guarded([&] {
    rudajit_model*& result = required("model", model);
    result = new rudajit_model{rudajit::open_gguf(text("path", path), rudajit::c::device_or_cpu(device))};
  });
}

void rudajit_model_free(rudajit_model* model) { delete model; }

size_t rudajit_model_tensor_count(const rudajit_model* model) {
  return model != nullptr ? model->model.tensors().size() : 0;
}

rudajit_status rudajit_model_tensor(const rudajit_model* model, size_t index, rudajit_tensor_info* info) {
  return guarded([&] {
    const rudajit::GgufTensor& tensor = item_at(required("model", model).model.tensors(), index);
    required("info", info) = {.name = tensor.name.c_str(),
                              .format = tensor.format ? rudajit::c::name_of(*tensor.format) : nullptr,
                              .gguf_id = tensor.gguf_id,
                              .ndim = static_cast<int32_t>(tensor.shape.size()),
                              .shape = tensor.shape.data(),
                              .big_endian = tensor.big_endian ? 1 : 0};
  });
}

rudajit_status rudajit_model_weight(const rudajit_model* model, const char* name, rudajit_weight** weight) {
  return guarded([&] {
    rudajit_weight*& result = required("weight", weight);
    result = new rudajit_weight(required("model", model).model.weight(text("name", name)));
  });
}

size_t rudajit_model_key_count(const rudajit_model* model) {
  return model != nullptr ? model->model.metadata_keys().size() : 0;
}

rudajit_status rudajit_model_key(const rudajit_model* model, size_t index, const char** key) {
  return guarded(
      [&] { required("key", key) = item_at(required("model", model).model.metadata_keys(), index).c_str(); });
}

rudajit_status rudajit_model_metadata(const rudajit_model* model, const char* key, rudajit_value* value) {
  return guarded(
      [&] { required("value", value) = value_of(required("model", model).model.metadata(text("key", key))); });
}

rudajit_status rudajit_value_item(const rudajit_value* array, size_t index, rudajit_value* item) {
  return guarded([&] {
    const void* list = required("array", array).items;
    if (list == nullptr) throw rudajit::TypeError("array is a value of another kind");
    required("item", item) = value_of(item_at(*static_cast<const MetadataValue::Array*>(list), index));
  });
}
