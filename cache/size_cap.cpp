#include "cache/size_cap.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "cache/file.hpp"

namespace rudajit::cache {
namespace {

/// Listing this many takes a hundredth of the time of a compile.
constexpr std::size_t most_entries_without_tally = 256;
/// Far longer than a writer takes, also one whose lock this machine cannot see.
constexpr std::chrono::minutes leftover_age{10};

/// A line with the bytes that the last listing found, and then one character for each KiB stored since. Appending
/// needs no lock, so a process that is stopped or killed holds up nobody. A tally that is wrong, because entries were
/// deleted or copied in, is put right by the listing that comes when it has grown by a quarter.
class Tally {
 public:
  explicit Tally(const std::string& folder) : file_(open(path_in(folder).c_str(), flags)) {}

  static std::string path_in(const std::string& folder) { return folder + '/' + tally_name; }

  /// A failure costs a listing at the next store.
  static void start(const std::string& folder, std::uint64_t bytes) {
    const Descriptor file(open(path_in(folder).c_str(), flags | O_CREAT | O_EXCL, file_mode));
    append(file, std::to_string(bytes) + '\n');
  }

  /// Returns whether the folder is known to be within the cap.
  [[nodiscard]] bool add(std::uint64_t bytes, std::uint64_t cap) const {
    std::array<char, 24> line{};
    std::uint64_t listed = 0;
    if (pread(file_.number(), line.data(), line.size() - 1, 0) <= 0) return false;
    const char* end = std::from_chars(line.begin(), line.end(), listed).ptr;
    if (*end != '\n' || listed > cap || !append(file_, std::string((bytes + unit - 1) / unit, '+'))) return false;
    return counted() - ((end + 1 - line.data()) * unit) <= std::min(cap - listed, listed / 4);
  }

  /// Grows by what is added.
  [[nodiscard]] std::uint64_t counted() const { return std::max<off_t>(lseek(file_.number(), 0, SEEK_END), 0) * unit; }

 private:
  static constexpr int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  static constexpr std::uint64_t unit = 1024;

  static bool append(const Descriptor& file, const std::string& text) {
    return write(file.number(), text.data(), text.size()) == std::ssize(text);
  }

  Descriptor file_;
};

}  // namespace

bool make_room(const std::string& folder, const Key& stored, std::uint64_t bytes, std::uint64_t cap,
               const Spared& spared) {
  const Tally tally(folder);
  if (tally.add(bytes, cap)) return true;

  const std::uint64_t counted_before = tally.counted();
  std::vector<OwnFile> files = own_files(folder);
  const std::string name = stored.file_name();
  const Time long_ago = std::chrono::system_clock::now() - leftover_age;
  std::uint64_t must_stay = bytes;
  for (const OwnFile& file : files) {
    if (file.kind == FileKind::leftover) {
      if (file.last_used < long_ago) remove_file(folder, file);
    } else if (file.name != name && (file.kind == FileKind::kept || spared(file))) {
      must_stay += file.bytes;
    }
  }

  const bool fits = must_stay <= cap;
  const auto is_stored = [&](const OwnFile& file) { return file.name == name; };
  if (!fits) {
    unlink((folder + '/' + name).c_str());
    std::erase_if(files, is_stored);
  }
  Amount left = amount_of(files);
  const bool large = left.files > most_entries_without_tally;
  if (left.bytes > cap) {
    const auto stays = [&](const OwnFile& file) { return is_stored(file) || spared(file); };
    left.bytes -= evict(folder, std::move(files), large ? cap - (cap / 10) : cap, stays).bytes;
  }

  forget_tally(folder);
  // The listing may have missed what others stored meanwhile.
  if (large) Tally::start(folder, left.bytes + (tally.counted() - counted_before));
  return fits;
}

void forget_tally(const std::string& folder) { unlink(Tally::path_in(folder).c_str()); }

}  // namespace rudajit::cache
