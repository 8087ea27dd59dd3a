// A libFuzzer target for the reader of cache entries. scripts/fuzz.sh builds it; it is no part of the test program.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "cache/entry.hpp"

namespace cache = rudajit::cache;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const cache::Key key(std::array<std::string_view, 1>{"fuzz"});
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  // No fuzzer guesses a checksum, so the input is also read as the fields behind a right one.
  const std::string sealed = std::string(cache::format_line) + key.hex() + '\n' + cache::digest(bytes) + '\n' + bytes;
  for (const std::string* file : {&bytes, &sealed}) {
    const std::optional<cache::Entry> entry = cache::decode(key, *file);
    if (entry && cache::decode(key, cache::encode(key, *entry)) != entry) std::abort();
  }

  const cache::Entry field{{bytes.substr(0, size / 2), bytes.substr(size / 2)}};
  if (cache::decode(key, cache::encode(key, field)) != field) std::abort();

  // As a file's name: whatever counts as the cache's own must stay in the folder, and start with its entry's name.
  const std::optional<cache::Key> named = cache::Key::of_file(bytes);
  if (named && (!bytes.starts_with(named->file_name()) || bytes.find('/') != std::string::npos)) std::abort();
  return 0;
}
