// The size cap, and listing, verifying and pruning a cache.
#include "cache/size_cap.hpp"

#include <doctest/doctest.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "cache/file.hpp"
#include "rudajit/cache.hpp"
#include "runtime/cache_settings.hpp"
#include "support/cli.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

namespace fs = std::filesystem;
using cache::FileKind;
using Origin = cache::DiskCache::Origin;
using Numbers = std::vector<int>;
using namespace std::chrono_literals;

/// With the header of 88 bytes and the 14 around the value, each entry takes this much.
constexpr int entry_bytes = 1000;

cache::Key key_of(int number, FileKind kind = FileKind::kernel) {
  const std::string name = std::to_string(number);
  return cache::Key(std::array<std::string_view, 1>{name}, kind);
}

Origin get(int number, FileKind kind = FileKind::kernel, int bytes = entry_bytes) {
  const auto build = [&] { return cache::Entry{{"object", std::string(bytes - 102, 'x')}}; };
  return current_disk_cache()->find_or_build(key_of(number, kind), build).origin;
}

struct Folder : FreshCache {
  [[nodiscard]] std::string path_of(int number, FileKind kind = FileKind::kernel) const {
    return folder.path() + '/' + key_of(number, kind).file_name();
  }

  /// Entries from 0 up, each last used an hour after the one before it, and all over a day ago.
  void fill(int count) const {
    for (int i = 0; i < count; ++i) {
      REQUIRE(get(i) == Origin::stored);
      age(path_of(i), std::chrono::hours(24 + count - i));
    }
  }

  [[nodiscard]] Numbers present(int below) const {
    Numbers numbers;
    for (int i = 0; i < below; ++i) {
      if (fs::exists(path_of(i))) numbers.push_back(i);
    }
    return numbers;
  }

  [[nodiscard]] std::uint64_t bytes() const {
    std::uint64_t total = 0;
    for (const std::string& path : folder.files()) total += path.ends_with(".rjk") ? fs::file_size(path) : 0;
    return total;
  }

  static void age(const std::string& path, std::chrono::hours by) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - by);
  }

  ScopedVariable default_cap{"RUDAJIT_CACHE_SIZE", std::nullopt};
};

ScopedVariable cap_of(int entries) { return {"RUDAJIT_CACHE_SIZE", std::to_string(entries * entry_bytes)}; }

}  // namespace

TEST_CASE("a size is bytes, or has a unit") {
  for (const char* text : {"1610612736", "1.5G", "1.5g", "1.5 GB", "1.5GiB", "1536M", "1572864k", "1610612736B"}) {
    CHECK(parse_size(text) == 1'610'612'736);
  }
  CHECK(parse_size("2T") == 2'199'023'255'552);
  for (const char* text : {"", "G", "-1G", "1,5G", "2GG", "2X", "2iB", "1e3", "nan", "inf", "99999999T", "2G "}) {
    CHECK(error_of([&] { parse_size(text); }) == Holds{"such as 500M or 2G"});
  }
  const ScopedVariable unset("RUDAJIT_CACHE_SIZE", std::nullopt);
  CHECK(cache_cap() == 1 << 30);
  for (const char* text : {"lots", "0"}) {
    const ScopedVariable size("RUDAJIT_CACHE_SIZE", text);
    CHECK(error_of(cache_cap) == Holds{"RUDAJIT_CACHE_SIZE"});
  }
}

TEST_CASE_FIXTURE(Folder, "the cap evicts the least recently used, and a hit is a use while a look is not") {
  const auto cap = cap_of(4);
  fill(4);
  REQUIRE(bytes() == 4 * entry_bytes);
  CHECK(get(0) == Origin::found);
  CHECK(current_disk_cache()->find(key_of(1), {}, cache::Access::look));
  list_cache();
  CHECK(get(4) == Origin::stored);
  CHECK(present(9) == Numbers{0, 2, 3, 4});
  CHECK(get(5, FileKind::kernel, 2 * entry_bytes - 1) == Origin::stored);
  CHECK(present(9) == Numbers{0, 4, 5});
}

TEST_CASE_FIXTURE(Folder, "an entry that cannot fit evicts nothing, and pinned entries stay") {
  const auto cap = cap_of(3);
  fill(3);
  CHECK(get(3, FileKind::kernel, 4 * entry_bytes) == Origin::no_room);
  CHECK(present(9) == Numbers{0, 1, 2});
  auto pins = current_disk_cache()->pin({key_of(0), key_of(1), key_of(4)});
  CHECK(get(4) == Origin::stored);
  CHECK(get(5) == Origin::no_room);
  CHECK(present(9) == Numbers{0, 1, 4});
  pins.reset();
  CHECK(get(5) == Origin::stored);
  CHECK(present(9) == Numbers{1, 4, 5});
}

TEST_CASE_FIXTURE(Folder, "eviction and prune delete nothing but rudajit's own kernels") {
  const TemporaryFolder elsewhere;
  const std::string hex = key_of(50).hex();
  std::vector<std::string> foreign{elsewhere.path() + "/target"};
  fs::create_directory(path_of(51));
  for (const std::string& name :
       {std::string("notes.txt"), std::string("model.rjk"), std::string("x.tmp"), hex, hex + ".rjk.bak",
        hex + ".rjk.tmp", hex + "0.rjk", key_of(51).file_name() + '/' + hex + ".rjk"}) {
    foreign.push_back(folder.path() + '/' + name);
  }
  for (const std::string& path : foreign) {
    write_text(path, std::string(10 * entry_bytes, 'f'));
    age(path, 1000h);
  }
  fs::create_symlink(foreign[0], path_of(52));
  get(0, FileKind::kept);
  age(path_of(0, FileKind::kept), 1000h);

  const auto cap = cap_of(3);
  fill(5);
  CHECK(present(9).size() == 2);
  const PruneReport report = prune_cache({.max_bytes = 0, .unused_for = 1s});
  CHECK(report.evicted == 2);
  CHECK(report.entries == 1);
  CHECK(get(0, FileKind::kept) == Origin::found);
  CHECK(fs::is_symlink(path_of(52)));
  for (const std::string& path : foreign) CHECK(fs::file_size(path) == 10 * entry_bytes);
}

TEST_CASE_FIXTURE(Folder, "a large folder stays within its cap, and is listed by few of its stores") {
  const auto cap = cap_of(400);
  // A listing removes this, so it shows each one.
  const std::string witness = path_of(-1) + ".1.tmp";
  int listings = 0;
  for (int i = 0; i < 1400; ++i) {
    if (i >= 400 && !fs::exists(witness)) {
      ++listings;
      write_text(witness, "");
      age(witness, 1h);
    }
    REQUIRE(get(i) == Origin::stored);
    if (i % 7 == 0) REQUIRE(bytes() <= 400 * entry_bytes);
  }
  CHECK(present(1400).size() >= 360);
  CHECK(present(900).empty());
  // A tenth is freed each time, and a second listing may come just before the cap, since the tally rounds up.
  CHECK(listings >= 20);
  CHECK(listings <= 60);
}

TEST_CASE_FIXTURE(Folder, "the cap holds whatever became of the tally") {
  fill(300);
  const std::string tally = folder.path() + '/' + cache::tally_name;
  REQUIRE(fs::exists(tally));
  int stores = 1;
  SUBCASE("as it is, under a lower cap") {}
  SUBCASE("deleted") { fs::remove(tally); }
  SUBCASE("damaged") { write_text(tally, "\xff 99999999999999999999999999"); }
  SUBCASE("far too low, as when entries were copied in") {
    write_text(tally, "20000\n");
    stores = 6;
  }
  const auto cap = cap_of(280);
  for (int i = 0; i < stores; ++i) get(1000 + i);
  CHECK(bytes() <= 280 * entry_bytes);
}

TEST_CASE_FIXTURE(Folder, "prune removes what is damaged, left over or long unused, but nothing that is being built") {
  fill(5);
  write_text(path_of(4), "");
  for (const std::string& path : {path_of(6) + ".lock", path_of(7) + ".123.tmp", path_of(8) + ".4.tmp"})
    write_text(path, "x");
  const cache::FileLock builder(path_of(8) + ".lock", 0ms);
  const PruneReport report = prune_cache({.unused_for = 27h + 30min});
  CHECK(report.damaged == 1);
  CHECK(report.leftovers == 2);
  CHECK(report.evicted == 2);
  CHECK(report.freed_bytes == 2 * entry_bytes + 2);
  CHECK(report.bytes == 2 * entry_bytes);
  std::vector<std::string> expected{path_of(2), path_of(3), path_of(8) + ".4.tmp", path_of(8) + ".lock"};
  std::ranges::sort(expected);
  CHECK(folder.files() == expected);
}

TEST_CASE_FIXTURE(Folder,
                  "cache verify fails for each fault and changes nothing, and cache prune mends the writable folder") {
  fill(4);
  CHECK(rudajit_cli({"cache", "verify"}).status == 0);
  write_text(path_of(0), read_text(path_of(0)).substr(0, 500));
  fs::copy(path_of(1), path_of(9));
  chmod(path_of(2).c_str(), 0666);

  const CliResult verified = rudajit_cli({"cache", "verify"});
  CHECK(verified.status == 1);
  CHECK(verified.out == Holds{path_of(0) + ": it is damaged"});
  CHECK(verified.out == Holds{path_of(9) + ": it is damaged"});
  CHECK(verified.out == Holds{path_of(2) + ": every user can write to it"});
  CHECK(rudajit_cli({"cache", "verify", "--json"}).json()["sound"] == 2);
  {
    const TemporaryFolder own;
    const ScopedVariable shipped("RUDAJIT_CACHE_PATH", folder.path());
    CHECK(rudajit_cli({"cache", "verify", "--cache-dir", own.path()}).status == 1);
    CHECK(rudajit_cli({"cache", "prune", "--size", "0", "--cache-dir", own.path() + "/absent"}).status == 0);
    CHECK(present(10).size() == 5);
  }

  chmod(path_of(2).c_str(), 0644);
  CHECK(rudajit_cli({"cache", "prune", "--json"}).json()["damaged"] == 2);
  CHECK(rudajit_cli({"cache", "verify"}).status == 0);
  CHECK(rudajit_cli({"cache", "prune", "--size", "2k", "--json"}).json()["entries"] == 2);
  CHECK(rudajit_cli({"cache", "prune", "--unused-days", "2", "--json"}).json()["entries"] == 2);
  CHECK(rudajit_cli({"cache", "prune", "--unused-days", "1", "--json"}).json()["entries"] == 0);

  const ScopedVariable misspelt("RUDAJIT_CACHE_PATH", folder.path() + "/absent");
  CHECK(rudajit_cli({"cache", "verify"}).out == Holds{"/absent: No such file"});
  CHECK(rudajit_cli({"cache", "verify"}).status == 1);
  CHECK(rudajit_cli({"cache", "clean"}).status == 2);
  CHECK(rudajit_cli({"cache", "list", "--size", "1G"}).status == 2);
}

TEST_CASE_FIXTURE(Folder, "cache list shows each entry's template, parameters, target, compiler and size") {
  REQUIRE(rudajit_cli({"warm", "--kernel", "pack", "--set", "format=q8_0", "--target", "sm_80"}).status == 0);
  const nlohmann::json entries = rudajit_cli({"cache", "list", "--json"}).json()["entries"];
  REQUIRE(entries.size() == 1);
  CHECK(entries[0]["template"] == "pack");
  CHECK(entries[0]["parameters"]["format"] == "q8_0");
  CHECK(entries[0]["target"] == "sm_80");
  CHECK(entries[0]["compiler"].get<std::string>() == Holds{"NVRTC 1"});
  CHECK(entries[0]["bytes"] == fs::file_size(folder.files().at(0)));

  current_disk_cache()->find_or_build(key_of(0), [] { return cache::Entry{{"template", "\x1b[2J\n"}}; });
  const std::string text = rudajit_cli({"cache", "list"}).out;
  for (const char* part : {"2 entries", "pack ", "format=q8_0", "sm_80", "NVRTC 1", "KiB", "\\x1b[2J\\n"})
    CHECK(text == Holds{part});
}

}  // namespace rudajit::test
