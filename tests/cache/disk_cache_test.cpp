#include "cache/disk_cache.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <memory>
#include <thread>

#include "support/system.hpp"

namespace rudajit::test {
namespace {

using cache::DiskCache;
using cache::Entry;
using Origin = DiskCache::Origin;
using namespace std::chrono_literals;

cache::Key key_of(std::string_view text) { return cache::Key(std::array{text}); }

Entry sample() { return {{"object", std::string("\0\xff\n3:abc\n", 9) + std::string(100, 'x')}, {"", ""}}; }

struct Cache {
  explicit Cache(cache::Folders folders, std::chrono::milliseconds patience = DiskCache::default_patience)
      : disk(std::move(folders), [this](const std::string& text) { warnings.push_back(text); }, patience) {}

  /// Where the entry came from, provided that it is the right one.
  std::optional<Origin> get(std::string_view name = "a") {
    const DiskCache::Result result = disk.find_or_build(key_of(name), sample);
    return result.entry == sample() ? std::optional(result.origin) : std::nullopt;
  }

  std::vector<std::string> warnings;
  DiskCache disk;
};

/// A counter that forked processes share.
std::shared_ptr<std::atomic<int>> shared_counter() {
  void* page = mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (page) std::atomic<int>(0), [](void* memory) { munmap(memory, sizeof(int)); }};
}

bool on_threads(int count, const std::function<bool()>& body) {
  std::atomic<int> right = 0;
  std::vector<std::thread> threads(count);
  for (std::thread& thread : threads) thread = std::thread([&] { right += body() ? 1 : 0; });
  for (std::thread& thread : threads) thread.join();
  return right == count;
}

bool works_with_one_warning(Cache& cache, const std::string& reason) {
  return cache.get("a") == Origin::not_stored && cache.get("b") == Origin::not_stored && cache.warnings.size() == 1 &&
         cache.warnings[0] == Holds{reason};
}

}  // namespace

TEST_CASE("the digest is XXH3-128") {
  // The hash of no bytes, from xxHash's own sanity checks.
  CHECK(cache::digest("") == "99aa06d3014798d86001c324468d497f");
}

TEST_CASE("a key tells apart the ways to cut one text") {
  using Parts = std::array<std::string_view, 2>;
  CHECK(cache::Key(Parts{"ab", "c"}) != cache::Key(Parts{"a", "bc"}));
  CHECK(cache::Key(Parts{"ab", "c"}) != cache::Key(Parts{"c", "ab"}));
}

TEST_CASE("an entry is built once, in a folder that is made on demand") {
  const TemporaryFolder root;
  Cache cache({.writable = root.path() + "/x/y"});
  CHECK_FALSE(cache.disk.find(key_of("a")));
  CHECK(cache.get() == Origin::stored);
  CHECK(cache.get() == Origin::found);
  CHECK(root.files().size() == 1);
  CHECK(cache.warnings.empty());
}

TEST_CASE("no text in a key reaches a path") {
  const TemporaryFolder root;
  Cache cache({.writable = root.path() + "/cache"});
  const std::string name = "../\"x\"\n/..";
  CHECK(cache.get(name) == Origin::stored);
  CHECK(root.files() == std::vector{root.path() + "/cache/" + key_of(name).hex() + ".rjk"});
  CHECK(key_of(name).hex().find_first_not_of("0123456789abcdef") == std::string::npos);
}

TEST_CASE("a read-only cache is searched, and never written") {
  const TemporaryFolder shipped;
  const TemporaryFolder own;
  Cache({.writable = shipped.path()}).get("a");
  Cache cache({.writable = own.path(), .read_only = {shipped.path() + "/missing", shipped.path()}});
  CHECK(cache.get("a") == Origin::found);
  CHECK(own.files().empty());
  CHECK(cache.get("b") == Origin::stored);
  CHECK(shipped.files().size() == 1);
}

TEST_CASE("an entry that is cut short or has a bit changed, anywhere, is noticed and rebuilt") {
  const TemporaryFolder folder;
  Cache cache({.writable = folder.path()});
  cache.get();
  const std::string path = folder.files().at(0);
  const std::string sound = read_text(path);
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string flipped = sound;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 8)));
    for (const std::string& damaged : {sound.substr(0, at), flipped}) {
      write_text(path, damaged);
      REQUIRE(cache.get() == Origin::stored);
      REQUIRE(cache.get() == Origin::found);
    }
  }
  CHECK(cache.warnings.at(0) == Holds{"damaged"});
}

TEST_CASE("an entry under another key's name is not taken") {
  CHECK(cache::decode(key_of("a"), cache::encode(key_of("a"), sample())) == sample());
  CHECK_FALSE(cache::decode(key_of("b"), cache::encode(key_of("a"), sample())));
}

TEST_CASE("8 processes of 8 threads that miss one key build it once") {
  const TemporaryFolder folder;
  const auto builds = shared_counter();
  const auto build = [&] {
    ++*builds;
    std::this_thread::sleep_for(100ms);
    return sample();
  };
  std::deque<Child> children;
  for (int i = 0; i < 8; ++i) {
    children.emplace_back([&] {
      Cache cache({.writable = folder.path()});
      return on_threads(8, [&] { return cache.disk.find_or_build(key_of("a"), build).entry == sample(); });
    });
  }
  for (Child& child : children) CHECK(child.succeeds());
  CHECK(builds->load() == 1);
  CHECK(folder.files().size() == 1);
}

TEST_CASE("those who wait finish by themselves if the builder is killed or stopped") {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    CAPTURE(signal);
    const TemporaryFolder folder;
    const auto started = shared_counter();
    const Child builder([&] {
      Cache({.writable = folder.path()}).disk.find_or_build(key_of("a"), [&] {
        ++*started;
        pause();
        return Entry{};
      });
      return false;
    });
    while (*started == 0) std::this_thread::sleep_for(1ms);
    // A death must free the lock at once: that waiter's patience outlasts the test.
    Child waiter([&] { return Cache({.writable = folder.path()}, signal == SIGKILL ? 1h : 200ms).get().has_value(); });
    std::this_thread::sleep_for(20ms);
    builder.signal(signal);
    CHECK(waiter.succeeds());
    CHECK(Cache({.writable = folder.path()}).get() == Origin::found);
    if (signal == SIGKILL) CHECK(folder.files().size() == 1);
  }
}

TEST_CASE("a build that throws leaves nothing behind") {
  const TemporaryFolder folder;
  Cache cache({.writable = folder.path()});
  CHECK_THROWS_AS(cache.disk.find_or_build(key_of("a"), []() -> Entry { throw std::range_error("no"); }),
                  std::range_error);
  CHECK(folder.files().empty());
}

TEST_CASE("every call succeeds while files are deleted") {
  const TemporaryFolder folder;
  Cache cache({.writable = folder.path()});
  const std::jthread deleter([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (const std::string& path : folder.files()) unlink(path.c_str());
    }
  });
  CHECK(on_threads(4, [&] {
    for (int i = 0; i < 200; ++i) {
      if (!cache.get(std::to_string(i % 3))) return false;
    }
    return true;
  }));
}

TEST_CASE("with no folder, a read-only one or a full disk, the result is right and there is one warning") {
  const TemporaryFolder folder;
  Cache none({});
  CHECK(works_with_one_warning(none, "RUDAJIT_CACHE_DIR"));

  CHECK(Child([&] {
          const rlimit few_bytes{.rlim_cur = 50, .rlim_max = 50};
          std::signal(SIGXFSZ, SIG_IGN);
          Cache cache({.writable = folder.path()});
          return setrlimit(RLIMIT_FSIZE, &few_bytes) == 0 && works_with_one_warning(cache, "File too large");
        }).succeeds());

  chmod(folder.path().c_str(), 0555);
  CHECK(Child([&] {
          constexpr uid_t nobody = 65534;  // since root may write anywhere
          Cache cache({.writable = folder.path()});
          return (geteuid() != 0 || setuid(nobody) == 0) && works_with_one_warning(cache, "Permission denied");
        }).succeeds());
  CHECK(folder.files().empty());
}

TEST_CASE("what every user can write is not loaded, with the reason") {
  const TemporaryFolder folder;
  Cache({.writable = folder.path()}).get();

  SUBCASE("the folder") {
    chmod(folder.path().c_str(), 01777);
    Cache cache({.writable = folder.path(), .read_only = {folder.path()}});
    CHECK(works_with_one_warning(cache, "every user can write"));
  }
  SUBCASE("an entry") {
    chmod(folder.files().at(0).c_str(), 0666);
    Cache cache({.writable = folder.path()});
    CHECK(cache.get() == Origin::stored);
    CHECK(cache.get() == Origin::found);
    CHECK(cache.warnings.at(0) == Holds{"every user can write"});
  }
}

TEST_CASE("a cache made under umask 0 is trusted") {
  const TemporaryFolder root;
  CHECK(Child([&] {
          umask(0);
          Cache cache({.writable = root.path() + "/cache"});
          return cache.get() == Origin::stored && cache.get() == Origin::found;
        }).succeeds());
}

}  // namespace rudajit::test
