// The few file operations that the cache is made of. Failures throw std::system_error.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace rudajit::cache {

inline constexpr const char* lock_suffix = ".lock";
inline constexpr unsigned file_mode = 0664;

/// Owns a file descriptor, which may be the -1 of a failed call.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

bool everyone_can_write(const std::string& path);

/// Nothing if there is no such regular file, or if it cannot be read. Of a larger file, only its first `most` bytes.
std::optional<std::string> read_file(const std::string& path, std::size_t most);

/// Sets the time of last change to now, where that is allowed.
void touch(const std::string& path);

/// Creates the file if need be. A failure takes back what was written, so appenders must exclude each other.
void append_to_file(const std::string& path, std::string_view bytes);

/// Readers see the old file or the whole new one. A failure leaves nothing behind.
void replace_file(const std::string& path, std::string_view bytes);

/// Whether replace_file adds such a suffix to a path, for the file that it then renames.
bool is_temporary_suffix(std::string_view suffix);

/// Creates what is missing, writable by the owner and at most the group.
void create_folders(const std::string& path);

/// Excludes other threads and processes. The kernel frees it if the holder dies, and its file goes when it is freed.
class FileLock {
 public:
  /// Goes on without the lock once `patience` is spent, since the holder may have been stopped.
  FileLock(std::string path, std::chrono::milliseconds patience);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  [[nodiscard]] bool held() const { return held_.has_value(); }

 private:
  bool try_lock();

  std::string path_;
  std::optional<Descriptor> held_;
};

}  // namespace rudajit::cache
