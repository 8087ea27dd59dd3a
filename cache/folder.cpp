#include "cache/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "cache/file.hpp"

namespace rudajit::cache {
namespace {

/// File systems keep later times than a Time can.
constexpr time_t latest_second = time_t{1} << 33;

}  // namespace

std::vector<OwnFile> own_files(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) throw std::system_error(errno, std::generic_category());
  std::vector<OwnFile> files;
  while (const dirent* item = readdir(listing.get())) {
    const FileKind kind = kind_of(item->d_name);
    struct stat status{};
    if (kind == FileKind::foreign || fstatat(dirfd(listing.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    const std::chrono::seconds seconds(std::clamp<time_t>(status.st_mtim.tv_sec, 0, latest_second));
    const Time changed(seconds + std::chrono::nanoseconds(status.st_mtim.tv_nsec));
    files.push_back({item->d_name, kind, static_cast<std::uint64_t>(status.st_size), changed});
  }
  return files;
}

Amount amount_of(std::span<const OwnFile> files) {
  Amount amount;
  for (const OwnFile& file : files) {
    if (file.kind != FileKind::leftover) amount.add(file);
  }
  return amount;
}

bool remove_file(const std::string& folder, const OwnFile& file) try {
  std::optional<FileLock> lock;
  if (const std::optional<Key> key = Key::of_file(file.name); key && file.kind == FileKind::leftover) {
    lock.emplace(folder + '/' + key->file_name() + lock_suffix, std::chrono::milliseconds(0));
    // A lock's file goes when it is freed.
    if (!lock->held() || file.name.ends_with(lock_suffix)) return lock->held();
  }
  return unlink((folder + '/' + file.name).c_str()) == 0 || errno == ENOENT;
} catch (const std::system_error&) {
  return false;
}

Amount evict(const std::string& folder, std::vector<OwnFile> files, std::uint64_t goal, const Spared& spared) {
  const std::uint64_t total = amount_of(files).bytes;
  // With equal times in the order of the names, processes that evict at once pick the same files.
  std::ranges::sort(files, [](const OwnFile& a, const OwnFile& b) {
    return a.last_used == b.last_used ? a.name < b.name : a.last_used < b.last_used;
  });
  Amount gone;
  for (const OwnFile& file : files) {
    if (total - gone.bytes <= goal) break;
    if (file.kind == FileKind::kernel && !(spared && spared(file)) && remove_file(folder, file)) gone.add(file);
  }
  return gone;
}

}  // namespace rudajit::cache
