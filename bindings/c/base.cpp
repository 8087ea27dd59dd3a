#include "rudajit/c/base.h"

#include <new>
#include <string>

#include "bindings/c/calls.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "rudajit/log.hpp"
#include "rudajit/version.hpp"

struct rudajit_buffer {
  rudajit::Buffer memory;
};

namespace rudajit::c {
namespace {

thread_local std::string kept_error;
thread_local const char* last_error = "";

rudajit_status fail(rudajit_status status, const char* text) {
  kept_error = text;
  last_error = kept_error.c_str();
  return status;
}

rudajit_status keep_exception() {
  try {
    throw;
  } catch (const TypeError& error) {
    return fail(RUDAJIT_TYPE_ERROR, error.what());
  } catch (const ArgumentError& error) {
    return fail(RUDAJIT_ARGUMENT_ERROR, error.what());
  } catch (const IndexError& error) {
    return fail(RUDAJIT_INDEX_ERROR, error.what());
  } catch (const CompileError& error) {
    return fail(RUDAJIT_COMPILE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return fail(RUDAJIT_ERROR, error.what());
  } catch (...) {
    return fail(RUDAJIT_ERROR, "a callback threw an exception");
  }
}

}  // namespace

rudajit_status status_of_exception() noexcept {
  try {
    return keep_exception();
  } catch (...) {
    last_error = "out of memory";
    return RUDAJIT_OUT_OF_MEMORY;
  }
}

void refuse_null(std::string_view name) { throw ArgumentError(std::string(name) + " is null"); }

}  // namespace rudajit::c

using rudajit::c::guarded;
using rudajit::c::items;
using rudajit::c::required;

const char* rudajit_last_error() { return rudajit::c::last_error; }
const char* rudajit_version() {
  return rudajit::version().data();
}  // NOLINT(bugprone-suspicious-stringview-data-usage)

rudajit_status rudajit_device_open(const char* name, rudajit_device** device) {
  return guarded([&] {
    rudajit_device*& result = required("device", device);
    result = new rudajit_device{name != nullptr ? rudajit::Device::open(name) : rudajit::Device::best()};
  });
}

void rudajit_device_free(rudajit_device* device) { delete device; }

rudajit_place rudajit_device_place(const rudajit_device* device) {
  return device != nullptr ? rudajit::place_of(device->device) : rudajit_place{RUDAJIT_CPU, 0};
}

rudajit_status rudajit_synchronize(const rudajit_device* device, void* stream) {
  return guarded([&] { required("device", device).device.synchronize({stream}); });
}

rudajit_status rudajit_allocate(const rudajit_device* device, size_t bytes, rudajit_buffer** buffer) {
  return guarded([&] {
    rudajit_buffer*& result = required("buffer", buffer);
    result = new rudajit_buffer{required("device", device).device.allocate(bytes)};
  });
}

void* rudajit_buffer_data(const rudajit_buffer* buffer) { return buffer != nullptr ? buffer->memory.get() : nullptr; }
void rudajit_buffer_free(rudajit_buffer* buffer) { delete buffer; }

rudajit_status rudajit_upload(const rudajit_device* device, void* to, const void* from, size_t bytes, void* stream) {
  return guarded([&] {
    required("device", device)
        .device.upload(items("to", static_cast<std::byte*>(to), bytes).data(),
                       items("from", static_cast<const std::byte*>(from), bytes), {stream});
  });
}

rudajit_status rudajit_download(const rudajit_device* device, void* to, const void* from, size_t bytes, void* stream) {
  return guarded([&] {
    required("device", device)
        .device.download(items("to", static_cast<std::byte*>(to), bytes),
                         items("from", static_cast<const std::byte*>(from), bytes).data(), {stream});
  });
}

rudajit_counts rudajit_stats() {
  const rudajit::Stats counts = rudajit::stats();
  return {counts.compiled, counts.disk_hits, counts.memory_hits};
}

rudajit_status rudajit_set_cache_dir(const char* path) {
  return guarded([&] { rudajit::set_cache_dir(&required("path", path)); });
}

rudajit_status rudajit_set_cpu_threads(int32_t count) {
  return guarded([&] { rudajit::set_cpu_threads(count); });
}

rudajit_status rudajit_set_log_sink(rudajit_log_sink sink, void* context, int32_t least) {
  return guarded([&] {
    if (least < RUDAJIT_LOG_DEBUG || least > RUDAJIT_LOG_WARNING) {
      throw rudajit::ArgumentError("least is " + std::to_string(least) + "; it must be a RUDAJIT_LOG_ level, 0 to 2");
    }
    const auto forward = [=](rudajit::LogLevel level, std::string_view message) {
      sink(context, static_cast<int32_t>(level), std::string(message).c_str());
    };
    rudajit::set_log_sink(sink != nullptr ? forward : rudajit::LogSink(), static_cast<rudajit::LogLevel>(least));
  });
}
