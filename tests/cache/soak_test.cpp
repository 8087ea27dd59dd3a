// 16 processes on one cache, while they are killed, its entries are damaged and its cap keeps evicting.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <numeric>
#include <random>
#include <thread>

#include "cache/file.hpp"
#include "codegen/environment.hpp"
#include "rudajit/cache.hpp"
#include "runtime/cache_settings.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using namespace std::chrono_literals;

constexpr int processes = 16;
constexpr unsigned seconds_until_hung = 300;

struct SoakPlan {
  int kills;
  int keys;
  int results_between_kills;  ///< at most
  std::uint64_t cap;
  /// Obtains what has this number from the cache, and returns whether it is right.
  std::function<bool(int)> is_right;
};

class Soak {
 public:
  explicit Soak(SoakPlan plan) : plan_(std::move(plan)), cap_("RUDAJIT_CACHE_SIZE", std::to_string(plan_.cap)) {}
  Soak(const Soak&) = delete;
  Soak& operator=(const Soak&) = delete;
  ~Soak() { munmap(shared_, sizeof(Shared)); }

  void run() {
    write_text(foreign_file(), "not the cache's");
    // The workers then start with a compiler that is open.
    REQUIRE(plan_.is_right(plan_.keys));
    for (pid_t& worker : workers_) worker = start_worker();
    for (int kills = 0; kills < plan_.kills && failures_ == 0;) {
      wait_for_results(below(plan_.results_between_kills + 1));
      std::this_thread::sleep_for(std::chrono::microseconds(below(1000)));
      pid_t& victim = workers_[below(processes)];
      kill(victim, SIGKILL);
      int status = 0;
      waitpid(victim, &status, 0);
      const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
      kills += killed ? 1 : 0;
      failures_ += killed || status == 0 ? 0 : 1;
      victim = start_worker();
      if (below(2) == 0) damage_an_entry();
    }
    shared_->stop = true;
    for (const pid_t worker : workers_) {
      int status = 0;
      waitpid(worker, &status, 0);
      failures_ += status == 0 ? 0 : 1;
    }
    check_the_end();
  }

 private:
  struct Shared {
    std::atomic<int> right{0};
    std::atomic<int> wrong{0};
    std::atomic<bool> stop{false};
  };

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  [[nodiscard]] std::string foreign_file() const { return cache_.folder.path() + "/notes.rjk"; }

  /// A worker goes through the keys once, since it would find them in its memory after that. One that hangs is ended
  /// by its alarm, which counts as a failure.
  pid_t start_worker() {
    std::vector<int> keys(plan_.keys);
    std::iota(keys.begin(), keys.end(), 0);
    std::shuffle(keys.begin(), keys.end(), std::mt19937(random_()));
    const pid_t id = fork();
    REQUIRE(id >= 0);
    if (id > 0) return id;
    alarm(seconds_until_hung);
    for (const int key : keys) {
      if (shared_->stop) break;
      bool right = false;
      error_of([&] { right = plan_.is_right(key); });
      ++(right ? shared_->right : shared_->wrong);
    }
    _exit(0);
  }

  /// The pace follows the work, so that a busy machine does not kill every worker before it has done anything.
  void wait_for_results(int count) {
    for (const int goal = shared_->right + count; shared_->right < goal && failures_ + shared_->wrong == 0;) {
      std::this_thread::sleep_for(500us);
      for (pid_t& worker : workers_) {
        int status = 0;
        if (waitpid(worker, &status, WNOHANG) != worker) continue;
        failures_ += status == 0 ? 0 : 1;
        worker = start_worker();
      }
    }
  }

  void damage_an_entry() {
    const std::vector<cache::OwnFile> files = cache::own_files(cache_.folder.path());
    const auto [which, where, how] = std::array{random_(), random_(), random_()};
    if (files.empty()) return;
    const cache::OwnFile& victim = files[which % files.size()];
    const std::string path = cache_.folder.path() + '/' + victim.name;
    const cache::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    const auto at = static_cast<off_t>(where % (victim.bytes + 1));
    char byte = 0;
    if (how % 4 == 0) {
      damages_ += unlink(path.c_str()) == 0 ? 1 : 0;
    } else if (how % 4 == 1) {
      damages_ += ftruncate(file.number(), at) == 0 ? 1 : 0;
    } else if (pread(file.number(), &byte, 1, at) == 1) {
      byte = static_cast<char>(byte ^ (1 << (how / 4 % 8)));
      damages_ += pwrite(file.number(), &byte, 1, at) == 1 ? 1 : 0;
    }
  }

  void check_the_end() {
    MESSAGE(shared_->right.load() << " right results, " << plan_.kills << " kills, " << damages_ << " damages");
    CHECK(failures_ == 0);
    CHECK(shared_->wrong == 0);
    CHECK(shared_->right >= plan_.kills);
    CHECK(damages_ >= plan_.kills / 8);

    // A process that is killed between its store and its count leaves one entry out of the tally.
    CHECK(plan_.is_right(plan_.keys + 1));
    const cache::Amount held = cache::survey(cache_.folder.path(), false);
    CHECK(held.bytes <= plan_.cap + plan_.cap / 4);
    CHECK(held.bytes >= plan_.cap / 2);
    CHECK(held.files < plan_.keys);

    const PruneReport pruned = prune_cache();
    CHECK(pruned.bytes <= plan_.cap);
    CHECK(cache_.folder.files().size() == pruned.entries + 1);
    CHECK(read_text(foreign_file()) == "not the cache's");
  }

  SoakPlan plan_;
  FreshCache cache_;
  ScopedVariable cap_;
  ScopedVariable no_warnings_{"RUDAJIT_LOG", "error"};
  ScopedThreads one_thread_{1};
  Shared* shared_ =
      new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared;
  std::mt19937 random_{11};
  std::array<pid_t, processes> workers_{};
  int failures_ = 0;
  int damages_ = 0;
};

int kills_or(int short_form) { return environment("RUDAJIT_TEST_FULL").empty() ? short_form : 1000; }

}  // namespace

// With nothing to compile, the kills fall within the cache's own code. The folder is large enough to have a tally.
TEST_CASE("soak: stored bytes") {
  const auto is_right = [](int number) {
    const std::string name = std::to_string(number);
    const cache::Entry entry{{"object", std::string(1000 + number, static_cast<char>(number))}, {"name", name}};
    const cache::Key key(std::array<std::string_view, 1>{name});
    return current_disk_cache()->find_or_build(key, [&] { return cache::Entry(entry); }).entry == entry;
  };
  Soak({.kills = kills_or(100), .keys = 1000, .results_between_kills = 40, .cap = 600'000, .is_right = is_right}).run();
}

TEST_SUITE("host compiler") {
  TEST_CASE("soak: compiled kernels") {
    const auto is_right = [](int slope) { return ramp_is_right(Device::open("cpu"), slope); };
    Soak({.kills = kills_or(20), .keys = 24, .results_between_kills = 6, .cap = 16'000, .is_right = is_right}).run();
  }
}

}  // namespace rudajit::test
