// What a hit and a store cost in a cache of 50,000 entries, against one of 500.
// Usage: rudajit-bench-cache FOLDER, which must not exist yet, and is removed at the end.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <numeric>
#include <random>
#include <stdexcept>

#include "cache/disk_cache.hpp"
#include "cache/file.hpp"
#include "tools/support/statistics.hpp"

namespace rudajit::bench {
namespace {

namespace fs = std::filesystem;
using cache::DiskCache;

constexpr int rounds = 120;
// In all, the stores of a phase span two evictions of the large cache, so that their mean has its full share of those.
constexpr int calls_in_a_round = 100;
// Near the size of a small CPU kernel. Larger ones would hide more of the difference.
constexpr std::size_t object_bytes = 3900;

enum Phase : std::uint8_t { hit, store, evicting_store };

class Subject {
 public:
  Subject(std::string folder, int entries) : folder_(std::move(folder)), entries_(entries) {
    while (next_ < entries) get(next_++, DiskCache::Origin::stored, DiskCache::no_cap);
    cap_ = cache::survey(folder_, false).bytes;
  }

  void run_round(Phase phase) {
    // Removing a file costs more once it has reached the disk, as all have in a cache that compiles fill.
    if (phase == evicting_store) syncfs(cache::Descriptor(open(folder_.c_str(), O_RDONLY | O_CLOEXEC)).number());
    for (int i = 0; i < calls_in_a_round; ++i) {
      const int number = phase == hit ? static_cast<int>(random_() % entries_) : next_++;
      microseconds[phase].push_back(get(number, phase == hit ? DiskCache::Origin::found : DiskCache::Origin::stored,
                                        phase == evicting_store ? cap_ : DiskCache::no_cap));
    }
    // So that the cache keeps its size.
    for (int i = 1; phase == store && i <= calls_in_a_round; ++i)
      fs::remove(folder_ + '/' + key_of(next_ - i).file_name());
  }

  std::array<std::vector<double>, 3> microseconds;

 private:
  static cache::Key key_of(int number) {
    const std::string name = std::to_string(number);
    return cache::Key(std::array<std::string_view, 1>{name});
  }

  /// Each call opens the cache anew, as a new process does.
  double get(int number, DiskCache::Origin expected, std::uint64_t cap) const {
    const cache::Key key = key_of(number);
    const cache::Entry entry{{"object", std::string(object_bytes, static_cast<char>(number))}};
    const auto start = std::chrono::steady_clock::now();
    DiskCache disk(
        {.writable = folder_}, [](const std::string& warning) { throw std::runtime_error(warning); },
        DiskCache::default_patience, cap);
    const DiskCache::Result result = disk.find_or_build(key, [&] { return cache::Entry(entry); });
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (result.origin != expected || result.entry != entry) throw std::runtime_error("the cache gave a wrong answer");
    return time.count();
  }

  std::string folder_;
  int entries_;
  int next_ = 0;
  std::uint64_t cap_ = 0;
  std::mt19937 random_{1};
};

double mean(const std::vector<double>& values) { return std::reduce(values.begin(), values.end()) / values.size(); }
double worst(const std::vector<double>& values) { return std::ranges::max(values); }

void measure(const std::string& folder) {
  Subject small(folder + "/small", 500);
  Subject large(folder + "/large", 50'000);
  fmt::print("microseconds with 500 and with 50,000 entries, and their ratio\n");
  constexpr std::array names{"hit", "store below the cap", "store at the cap"};
  for (const Phase phase : {hit, store, evicting_store}) {
    for (int round = 0; round < rounds; ++round) {
      small.run_round(phase);
      large.run_round(phase);
    }
    const auto compare = [&](const auto& statistic) {
      const double few = statistic(small.microseconds[phase]);
      const double many = statistic(large.microseconds[phase]);
      return fmt::format("{:.1f} {:.1f} {:.2f}x", few, many, many / few);
    };
    fmt::print("{:<20} median {}   mean {}   worst {}\n", names[phase], compare(support::median), compare(mean),
               compare(worst));
  }
}

}  // namespace
}  // namespace rudajit::bench

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-' || !std::filesystem::create_directory(argv[1])) {
    fmt::print(stderr, "Usage: rudajit-bench-cache FOLDER, which must not exist yet\n");
    return 2;
  }
  rudajit::bench::measure(argv[1]);
  std::filesystem::remove_all(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "rudajit-bench-cache: %s\n", error.what());
  return 1;
}
