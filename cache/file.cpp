#include "cache/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <thread>
#include <utility>

namespace rudajit::cache {
namespace {

constexpr std::string_view temporary_ending = ".tmp";
constexpr mode_t folder_mode = 0775;
// Short beside a compile, which takes 50 ms or more.
constexpr std::chrono::milliseconds poll_interval{4};

void require(bool done) {
  if (!done) throw std::system_error(errno, std::generic_category());
}

void write_all(const Descriptor& file, std::string_view bytes) {
  require(file.is_open());
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.number(), bytes.data(), bytes.size()));
    require(written > 0);
    bytes.remove_prefix(written);
  }
}

bool names_file(const std::string& path, const Descriptor& file) {
  struct stat named{};
  struct stat opened{};
  return stat(path.c_str(), &named) == 0 && fstat(file.number(), &opened) == 0 && named.st_ino == opened.st_ino;
}

}  // namespace

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

bool everyone_can_write(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0;
}

std::optional<std::string> read_file(const std::string& path, std::size_t most) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  std::string bytes(std::min<std::size_t>(status.st_size, most), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.number(), &bytes[done], bytes.size() - done));
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return bytes;
}

void touch(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW); }

void append_to_file(const std::string& path, std::string_view bytes) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, file_mode));
  require(file.is_open());
  const off_t size = lseek(file.number(), 0, SEEK_END);
  try {
    write_all(file, bytes);
  } catch (const std::system_error&) {
    [[maybe_unused]] const int failed = ftruncate(file.number(), size);
    throw;
  }
}

// There is no fsync: a file that a power cut leaves incomplete fails its checksum, and is built again.
void replace_file(const std::string& path, std::string_view bytes) {
  const std::string temporary = path + '.' + std::to_string(std::random_device{}()) + std::string(temporary_ending);
  try {
    write_all(Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file_mode)), bytes);
    require(std::rename(temporary.c_str(), path.c_str()) == 0);
  } catch (const std::system_error&) {
    unlink(temporary.c_str());
    throw;
  }
}

bool is_temporary_suffix(std::string_view suffix) {
  const std::size_t ending = suffix.find_first_not_of("0123456789", 1);
  return suffix.starts_with('.') && ending > 1 && ending < suffix.size() && suffix.substr(ending) == temporary_ending;
}

void create_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    require(mkdir(path.substr(0, end).c_str(), folder_mode) == 0 || errno == EEXIST);
  }
}

FileLock::FileLock(std::string path, std::chrono::milliseconds patience) : path_(std::move(path)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!try_lock() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(poll_interval);
}

FileLock::~FileLock() {
  if (held_) unlink(path_.c_str());
}

// A holder removes the file before it lets go. Whoever had opened that file by then locks one that no later comer
// finds, so a lock counts only if the path still names the file.
bool FileLock::try_lock() {
  const Descriptor& file = held_.emplace(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, file_mode));
  require(file.is_open());
  const bool locked = flock(file.number(), LOCK_EX | LOCK_NB) == 0;
  require(locked || errno == EWOULDBLOCK);
  if (!locked || !names_file(path_, file)) held_.reset();
  return held_.has_value();
}

}  // namespace rudajit::cache
