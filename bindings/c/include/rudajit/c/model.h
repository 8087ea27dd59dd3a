// The C API's GGUF files.
#pragma once

#include "rudajit/c/weight.h"

// NOLINTBEGIN(modernize-*): C
typedef struct rudajit_model rudajit_model;

/// Reads the headers and no weights. Any shard opens the whole set. A null device is the CPU.
RUDAJIT_C rudajit_status rudajit_open_gguf(const char* path, const rudajit_device* device, rudajit_model** model);
/// Weights taken from the model stay valid. Pointers into it, such as names and values, do not.
RUDAJIT_C void rudajit_model_free(rudajit_model* model);

typedef struct rudajit_tensor_info {
  const char* name;
  const char* format;  ///< null for a type that rudajit does not know
  uint32_t gguf_id;
  int32_t ndim;
  const int64_t* shape;  ///< in NumPy's order
  int32_t big_endian;
} rudajit_tensor_info;

RUDAJIT_C size_t rudajit_model_tensor_count(const rudajit_model* model);
RUDAJIT_C rudajit_status rudajit_model_tensor(const rudajit_model* model, size_t index, rudajit_tensor_info* info);
/// Packs the tensor on first use. Free each handle with rudajit_weight_free.
RUDAJIT_C rudajit_status rudajit_model_weight(const rudajit_model* model, const char* name, rudajit_weight** weight);

enum {
  RUDAJIT_VALUE_BOOL,
  RUDAJIT_VALUE_INT,
  RUDAJIT_VALUE_UINT,
  RUDAJIT_VALUE_FLOAT,
  RUDAJIT_VALUE_TEXT,
  RUDAJIT_VALUE_ARRAY
};

/// A value of the metadata.
typedef struct rudajit_value {
  int32_t kind;
  int64_t integer;    ///< a bool or an integer; cast it for RUDAJIT_VALUE_UINT
  double real;        ///< any number
  const char* text;   ///< `size` bytes and a null character
  size_t size;        ///< of a text or an array
  const void* items;  ///< for rudajit_value_item
} rudajit_value;

RUDAJIT_C size_t rudajit_model_key_count(const rudajit_model* model);
/// The metadata's keys, in sorted order.
RUDAJIT_C rudajit_status rudajit_model_key(const rudajit_model* model, size_t index, const char** key);
RUDAJIT_C rudajit_status rudajit_model_metadata(const rudajit_model* model, const char* key, rudajit_value* value);
RUDAJIT_C rudajit_status rudajit_value_item(const rudajit_value* array, size_t index, rudajit_value* item);
// NOLINTEND(modernize-*)
