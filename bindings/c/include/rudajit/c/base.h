// The C API's errors, devices, memory and settings.
//
// A function that can fail returns a status, and writes its results only when that is RUDAJIT_OK. Every function may be
// called from any thread. Each *_free takes null.
#pragma once

// NOLINTBEGIN(modernize-*): C
#include <stddef.h>
#include <stdint.h>

#include "rudajit/dlpack.h"
#include "rudajit/export.h"

#ifdef __cplusplus
#define RUDAJIT_C extern "C" RUDAJIT_API
#else
#define RUDAJIT_C RUDAJIT_API
#endif

typedef int32_t rudajit_status;
enum {
  RUDAJIT_OK = 0,
  RUDAJIT_ERROR = 1,           ///< a bad file, device or cache
  RUDAJIT_ARGUMENT_ERROR = 2,  ///< a bad shape, value or pointer
  RUDAJIT_TYPE_ERROR = 3,      ///< an array of the wrong type
  RUDAJIT_INDEX_ERROR = 4,     ///< an index out of range
  RUDAJIT_COMPILE_ERROR = 5,   ///< source or an expression that does not compile
  RUDAJIT_OUT_OF_MEMORY = 6,
};

/// Why this thread's last failed call failed, or "". Valid until its next one fails.
RUDAJIT_C const char* rudajit_last_error(void);
RUDAJIT_C const char* rudajit_version(void);

typedef struct rudajit_device rudajit_device;

/// "cpu", "cpu:TARGET", "cuda", "cuda:N", "sim" or "sim:sm_XX". Null is the first GPU if there is one, and else the
/// CPU.
RUDAJIT_C rudajit_status rudajit_device_open(const char* name, rudajit_device** device);
/// Frees the handle alone: weights, buffers and streams of the device stay valid.
RUDAJIT_C void rudajit_device_free(rudajit_device* device);
/// What a rudajit_tensor's `device` must be.
RUDAJIT_C rudajit_place rudajit_device_place(const rudajit_device* device);

/// A `stream` is a CUstream or cudaStream_t, or null for the default one. Other devices finish each call at once.
RUDAJIT_C rudajit_status rudajit_synchronize(const rudajit_device* device, void* stream);

/// Device memory, for a program that has no CUDA code of its own.
typedef struct rudajit_buffer rudajit_buffer;

RUDAJIT_C rudajit_status rudajit_allocate(const rudajit_device* device, size_t bytes, rudajit_buffer** buffer);
RUDAJIT_C void* rudajit_buffer_data(const rudajit_buffer* buffer);
RUDAJIT_C void rudajit_buffer_free(rudajit_buffer* buffer);
/// Both copies are ordered on the stream, and finished on return.
RUDAJIT_C rudajit_status rudajit_upload(const rudajit_device* device, void* to, const void* from, size_t bytes,
                                        void* stream);
RUDAJIT_C rudajit_status rudajit_download(const rudajit_device* device, void* to, const void* from, size_t bytes,
                                          void* stream);

/// Counts of kernel variants since the process started.
typedef struct rudajit_counts {
  uint64_t compiled;
  uint64_t disk_hits;
  uint64_t memory_hits;
} rudajit_counts;

RUDAJIT_C rudajit_counts rudajit_stats(void);
/// These take the place of RUDAJIT_CACHE_DIR and RUDAJIT_THREADS.
RUDAJIT_C rudajit_status rudajit_set_cache_dir(const char* path);
RUDAJIT_C rudajit_status rudajit_set_cpu_threads(int32_t count);

enum { RUDAJIT_LOG_DEBUG = 0, RUDAJIT_LOG_INFO = 1, RUDAJIT_LOG_WARNING = 2 };

/// Called on any thread, by one at a time. It must not call rudajit.
typedef void (*rudajit_log_sink)(void* context, int32_t level, const char* message);
/// Sends every message from `least` up to the sink, and none to stderr. A null sink brings stderr back.
RUDAJIT_C rudajit_status rudajit_set_log_sink(rudajit_log_sink sink, void* context, int32_t least);
// NOLINTEND(modernize-*)
